# DDPG with HER trains the Fetch arm to slide a puck to a goal beyond its reach. Requires the extra `robotics`.
extends: her_fetch_push.yaml

env: {id: "gymnasium_robotics:FetchSlide-v4"}
run: {steps: 4_000_000}

params: {gamma: 0.98}
