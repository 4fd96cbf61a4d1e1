# Resources that depend on what a profile or a flag has set, and so are settled after the rules.

SITE = json.loads(os.environ.get(hosted.SITE_VARIABLE, "{}"))


def if_it_needs_a_gpu(name, model):
    """The SLURM plugin asks for a GPU model wherever one is named, even for no GPUs of it."""

    def resource(wildcards, **context):
        if name in STUDY.jobs and planned(name, "gpu")(wildcards):
            return model.evaluate(wildcards, **context).value

    return resource


for each in workflow.rules:
    each.resources.update(SITE)
    if "gpu_model" in each.resources:
        each.resources["gpu_model"] = if_it_needs_a_gpu(each.name, each.resources["gpu_model"])
