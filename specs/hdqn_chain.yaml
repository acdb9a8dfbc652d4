# h-DQN on the stochastic chain, where the optimal mean return is 0.208 and the local optimum is 0.01.
extends: agents/hdqn.yaml

env: {id: skillwire/StochasticChain-v0, count: 16}
run: {steps: 150_000, eval_every: 10%, eval_episodes: 500}

params: {period: 50}
