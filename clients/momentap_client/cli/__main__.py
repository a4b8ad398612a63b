"""`python -m momentap_client.cli` is the `momentap` command."""

from momentap_client.cli import main

raise SystemExit(main())
