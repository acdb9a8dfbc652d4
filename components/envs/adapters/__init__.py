"""Everything that is specific to MuJoCo, to Gymnasium-Robotics, or to the conventions of their envs."""
