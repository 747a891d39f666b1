from gradmatrix.cli import main

raise SystemExit(main())
