# HIRO with SAC at both levels. The correction then scores candidates by the worker's log-probability.
extends: hiro_point_maze.yaml

params:
  algorithm: learners/sac.yaml

components:
  worker: {learner: {actor: null, temperature: {initial: 0.05}}}
  top: {learner: {noise: null, actor: null, temperature: {initial: 0.1}}}
