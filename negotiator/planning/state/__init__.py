"""What is free and who holds what, while a plan is being made. Only `PoolState.assign` changes it."""
