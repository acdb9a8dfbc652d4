# HIRO (Nachum et al. 2018) on AntPush, where the Ant must push a block aside to reach its goal.
extends: hiro_ant_maze.yaml

env: {id: skillwire/AntPush-v0, vectorized: true}
run: {steps: 10_000_000}
