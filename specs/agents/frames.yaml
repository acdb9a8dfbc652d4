# Any off-policy learner on a stack of recent frames. Each frame is stored once, in grayscale.
# To downsize frames, add a Crop or a Resize to the flow `prepare`, and pass its output space to `stack`.
extends: off_policy.yaml

params:
  frames: 4
  capacity: 100_000

components:
  gray:    {type: Grayscale, input: $env.observation_space}
  stack:   {type: FrameStack, input: $gray.output_space, frames: $frames}
  learner: {observation: $stack.output_space}
  sampler: {frames: $frames}

state:
  latest: $stack.output_space  # the current frame stack

flows:
  prepare(image):
    - frame = gray(image)
    - return frame

events:
  choose:
    do:
      - frame = prepare(obs)
      - latest = stack(latest, frame)
      - action = learner.act(latest)
      - return action
  remember:
    do:
      - frame = prepare(obs)
      - next_frame = prepare(next_obs)
      - memory.add(obs=frame, action=action, reward=reward, next_obs=next_frame)
