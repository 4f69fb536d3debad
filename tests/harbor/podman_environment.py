"""An environment for Harbor itself to load, on plain Podman. Its own starts a compose program for each command."""

import asyncio
import uuid
from pathlib import Path
from subprocess import DEVNULL, PIPE

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities


async def podman(*words, check=True):
    process = await asyncio.create_subprocess_exec(
        "podman", *map(str, words), stdin=DEVNULL, stdout=PIPE, stderr=PIPE
    )
    out, err = (data.decode(errors="replace") for data in await process.communicate())
    if check and process.returncode:
        raise RuntimeError(err)
    return ExecResult(stdout=out, stderr=err, return_code=process.returncode)


class PlainPodman(BaseEnvironment):
    capabilities = EnvironmentCapabilities(mounted=True)

    @staticmethod
    def type():
        return "plain-podman"

    def _validate_definition(self):
        self._name = f"harbor-{uuid.uuid4().hex}"

    async def start(self, force_build):
        folders = {name: self.trial_paths.trial_dir / name for name in ("agent", "verifier")}
        mounts = [f"--volume={folder}:/logs/{name}" for name, folder in folders.items()]
        image = self.task_env_config.docker_image
        await podman("run", "--detach", "--rm", "--name", self._name, *mounts, image, "sleep", 900)
        await podman("exec", self._name, "mkdir", "-p", "/app", "/logs/artifacts")

    async def stop(self, delete):
        await podman("rm", "--force", "--ignore", "--time=0", self._name)

    async def exec(self, command, cwd=None, env=None, timeout_sec=None, user=None):
        variables = [f"--env={name}={value}" for name, value in (env or {}).items()]
        where = f"--workdir={cwd or '/app'}"
        return await podman("exec", where, *variables, self._name, "bash", "-c", command, check=False)

    async def upload_file(self, source_path, target_path):
        await podman("cp", source_path, f"{self._name}:{target_path}")

    async def upload_dir(self, source_dir, target_dir):
        await self.upload_file(f"{source_dir}/.", target_dir)

    async def download_file(self, source_path, target_path):
        await podman("cp", f"{self._name}:{source_path}", target_path)

    async def download_dir(self, source_dir, target_dir):
        Path(target_dir).mkdir(parents=True, exist_ok=True)
        await self.download_file(f"{source_dir}/.", target_dir)
