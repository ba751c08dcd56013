"""`noskew import`: publishes a model that was trained elsewhere."""

from pathlib import Path

from noskew.training import report
from noskew.training.draft import Draft
from noskew.training.importers import labelled
from noskew.training.importers.checking import check
from noskew.training.importers.networks.importing import is_network, network_draft
from noskew.training.importers.options import ImportOptions
from noskew.training.job import Job, file_sha256


def import_model(job: Job, options: ImportOptions) -> int:
    """Returns the published version."""
    draft = _draft(job, options)
    if not options.check:
        return draft.publish(report.page(job.name, draft.manifest))
    path = Path(options.check)
    data = labelled.read(path, draft.manifest, options.target, options.reading)
    draft.update_manifest(data_sha256=file_sha256(path))
    return draft.publish(check(draft, data, str(path)))


def _draft(job: Job, options: ImportOptions) -> Draft:
    path = Path(options.model)
    if is_network(path):
        return network_draft(job, options)
    # The converters take a second to import, which a network does not need.
    from noskew.training.importers.estimators import drafting, model_file

    return drafting.estimator_draft(job, drafting.as_estimator(model_file.load(path)), options)
