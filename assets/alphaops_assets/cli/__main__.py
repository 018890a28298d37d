from alphaops_assets.cli import main

main()
