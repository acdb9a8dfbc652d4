# DIAYN learns 8 skills for a point mass in an open square.
extends: agents/skills_point.yaml

run:
  steps: 40_000
  best_metric: separation/from_path    # DIAYN optimizes discriminability, not coverage

spaces:
  skill_space: {type: Discrete, n: 8}

components:
  method: {use: methods/diayn.yaml}

modes:
  follow:
    probes:
      separation: {repeats: 13}
