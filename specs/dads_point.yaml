# DADS on a point mass in an open square. It trains in a minute or two.
extends: agents/skills_point.yaml

params: {hold: 10, rivals: 32, plan_hold: 2}

components:
  method: {use: methods/dads.yaml, rivals: $rivals, plan_hold: $plan_hold}
