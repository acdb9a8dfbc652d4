"""Creating a spec's envs and stepping them as a batch: in this process, in subprocesses, or in Ray actors."""
