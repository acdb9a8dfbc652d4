# CHER (Kreidieh et al. 2019): the manager also prefers goals that its worker expects to reach.
extends: hiro_point_maze.yaml

components:
  top:
    use: levels/cher.yaml
    cooperation: {weight: 0.01}    # or {wanted_return: -1, after: 30_000} to learn the weight from a target return
