# A manager whose actor also maximizes its worker's return (CHER, Kreidieh et al. 2019).
extends: manager.yaml

components:
  cooperation:      {type: Cooperation, goals: $below.goals, value: $below.value, reward: $below.reward.at}
  weight_optimizer: {type: Adam, of: $cooperation.log_weight, lr: $lr}

flows:
  learn_from(drawn):
    - batch, policy_input, next_policy_input = prepare(drawn)
    - subgoal = learner.mode(policy_input)
    - penalty, weight, _loss = cooperation(subgoal, drawn)
    - td_error = learner.learn(policy_input, batch.action, batch.reward, batch.discount, next_policy_input, batch.weight, penalty)
    - weight_optimizer.minimize(_loss) if $cooperation.is_learned
    - return td_error
