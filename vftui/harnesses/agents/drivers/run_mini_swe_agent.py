# mypy: ignore-errors
"""Runs mini-swe-agent on one task."""

import sys

from engine_channel import Engine

_UNAME = {"system": "-s", "node": "-n", "release": "-r", "version": "-v", "machine": "-m"}


def main():
    engine = Engine()
    import yaml
    from minisweagent import package_dir
    from minisweagent.agents.default import DefaultAgent
    from minisweagent.environments.local import LocalEnvironment
    from minisweagent.models.litellm_model import LitellmModel
    from minisweagent.utils.serialize import recursive_merge

    orders = engine.orders()
    limit = orders["tool_timeout"]
    said = engine.run("; ".join(f"uname {flag}" for flag in _UNAME.values()))["output"].splitlines()
    machine = dict(zip(_UNAME, said, strict=False))

    class Environment(LocalEnvironment):
        def execute(self, action, cwd="", *, timeout=None):
            result = engine.run(str(action.get("command", "")), self.config.env, limit, cwd=self.config.cwd)
            output = {"output": result["output"], "returncode": result["exit_code"], "exception_info": ""}
            if result["timed_out"]:
                output |= {
                    "returncode": -1,
                    "exception_info": f"The command timed out after {limit:g} seconds",
                }
            self._check_finished(output)
            return output

        def get_template_vars(self, **kwargs):
            return recursive_merge(self.config.model_dump(), machine, kwargs)

    connection = {"api_base": orders["url"], "api_key": orders["key"], "timeout": orders["timeout"]}
    config = recursive_merge(
        yaml.safe_load((package_dir / "config" / "mini.yaml").read_text()),
        orders["settings"],
        {
            "agent": {"cost_limit": 0},  # The run has its own budget.
            "model": {
                "model_name": orders["model"],
                "cost_tracking": "ignore_errors",
                "model_kwargs": connection,
            },
        },
    )
    agent = DefaultAgent(
        LitellmModel(**config["model"]), Environment(**config["environment"]), **config["agent"]
    )
    print(f"exit status: {agent.run(orders['prompt']).get('exit_status')}", file=sys.stderr)


if __name__ == "__main__":
    main()
