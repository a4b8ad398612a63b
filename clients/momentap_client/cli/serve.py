"""`momentap serve`: start the service and its dashboard."""

import argparse
import os

FLAGS = ("host", "port", "store")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", help="the address to listen on (default: 127.0.0.1); any other needs a token")
    parser.add_argument("--port", type=int, help="the port to listen on (default: 8000)")
    parser.add_argument(
        "--store",
        metavar="FILE|URL",
        help="an SQLite file, or redis://... to share with other replicas (default: in your data folder)",
    )
    parser.epilog = (
        "Each flag is also a variable: MOMENTAP_HOST, MOMENTAP_PORT, MOMENTAP_STORE. "
        "The token is MOMENTAP_TOKEN; docs/operations.md lists the other settings."
    )


def run(args: argparse.Namespace) -> int:
    # Filters run side by side already. A pool of BLAS threads would only spin, on the cores that they need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

    from pydantic import ValidationError

    from momentap.errors import InputError
    from momentap_service.settings import Settings

    try:
        settings = Settings(**{flag: value for flag in FLAGS if (value := getattr(args, flag)) is not None})
    except ValidationError as error:
        raise InputError.from_validation(error) from None

    from momentap_service.server import serve

    serve(settings)
    return 0
