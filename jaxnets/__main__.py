from jaxnets.cli.main import main

raise SystemExit(main())
