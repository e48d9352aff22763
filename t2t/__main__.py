from t2t.cli import main

raise SystemExit(main())
