# DDPG with HER trains the Fetch arm to lift a block to a goal. Requires the extra `robotics`.
extends: her_fetch_push.yaml

env: {id: "gymnasium_robotics:FetchPickAndPlace-v4"}
run: {steps: 1_000_000}
