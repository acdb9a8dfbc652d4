# HIRO (Nachum et al. 2018) on AntFall, where the Ant must push a block into a pit and cross over it.
extends: hiro_ant_maze.yaml

env: {id: skillwire/AntFall-v0, vectorized: true}
run: {steps: 10_000_000}

components:
  top: {view: {keep: [0, 1, 2]}}
