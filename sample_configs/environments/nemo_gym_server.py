"""Serves one of NeMo Gym's bundled resources servers on loopback, without Ray or a head server.
It needs Python 3.12 and `pip install nemo-gym`, in an environment of its own.

python nemo_gym_server.py example_session_state_mgmt [PORT]
"""

import importlib
import sys

import uvicorn
from nemo_gym.base_resources_server import SimpleResourcesServer
from nemo_gym.config_types import BaseServerConfig
from nemo_gym.server_utils import ServerClient
from omegaconf import DictConfig

name, port = sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 8002
module = importlib.import_module(f"resources_servers.{name}.app")
own = [value for value in vars(module).values() if getattr(value, "__module__", None) == module.__name__]
(kind,) = [value for value in own if isinstance(value, type) and issubclass(value, SimpleResourcesServer)]

address = {"host": "127.0.0.1", "port": port}
config = kind.model_fields["config"].annotation(name=name, entrypoint="app.py", **address)
client = ServerClient(head_server_config=BaseServerConfig(**address), global_config_dict=DictConfig({}))
uvicorn.run(kind(config=config, server_client=client).setup_webserver(), **address)
