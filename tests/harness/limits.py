"""What "refused quickly, in little memory" means, in terms that load does not change."""

# A wrapper: past 64 MiB of data or 5 s of processor time, the process dies.
CAPPED = ["prlimit", f"--data={64 << 20}", "--cpu=5"]
