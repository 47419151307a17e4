"""`angioflow inbox`."""

from dataclasses import asdict

from angioflow.cli.options import (
    JsonOption,
)
from angioflow.cli.output import print_result
from angioflow.stage.extras import require_extra


def command(*, as_json: JsonOption = False) -> None:
    """List a cluster's uploads: their ids, their studies, and why any was set aside.

    It needs the installation's ANGIOFLOW_* and AWS_* variables, and its id key.
    """
    require_extra("s3")
    from angioflow.pod.overview import upload_states
    from angioflow.pod.site import Site

    for state in upload_states(Site.from_environment()):
        print_result(asdict(state), as_json=as_json)
