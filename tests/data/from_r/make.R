# Writes the files beside it: Rscript make.R, with the packages haven and bit64.
i <- 1:24
d <- data.frame(y = (i * 7) %% 11 + i / 4, x = (i * 5) %% 7 + i %% 2, z = i %% 2L == 1L)
d$count <- ifelse(i == 1, NA, i %% 5L)
d$land <- ifelse(i == 2, NA, c("NA", "ZA", "BW")[i %% 3 + 1])
d$town <- c("Łódź", "São Paulo")[(i > 12) + 1]
d$health <- ordered(ifelse(i == 3, NA, i %% 3), labels = c("poor", "fair", "good"))
d$day <- as.Date("2020-01-30") + ifelse(i == 4, NA, i %% 3)
write.table(d[c("y", "x", "z", "count", "town")], "table.txt", fileEncoding = "UTF-8")
haven::write_xpt(d[c("y", "x", "z", "count", "day")], "table.xpt")
d$time <- as.POSIXct("2020-01-30 12:00", tz = "UTC") + i
d$id <- bit64::as.integer64("9007199254740992") + i %% 4
d$income <- haven::labelled_spss(ifelse(i == 5, -99, i^2 %% 13), c(refused = -99), na_values = -99)
d$scaled <- scale(d$y)
d$nested <- as.list(i)
saveRDS(tibble::as_tibble(d), "table.rds")
