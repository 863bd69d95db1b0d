"""The commands that judge and compare runs: assess, report and compare."""
