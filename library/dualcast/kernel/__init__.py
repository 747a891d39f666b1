"""`@kernel`: arguments, intrinsics and launch."""
