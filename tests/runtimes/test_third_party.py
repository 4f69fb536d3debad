def test_a_runtime_can_come_from_an_entry_point_with_its_own_keys(project, endpoint):
    project.write(
        "site/hosted.py",
        """
        import vftui as vf

        class HostedConfig(vf.RuntimeConfig):
            region: str

        class Hosted(vf.Runtime[HostedConfig]):
            SUPPORTS_IMAGE = True
            async def start(self): ...
            async def stop(self): ...
            async def read(self, path): ...
            async def write(self, path, data): ...
            async def run(self, argv, env=None, **options):
                return vf.ProgramResult(int(self.placement.task.idx), f"{argv[-1]} in {self.config.region}\\x1b[2J")
        """,
    )
    project.write("site/hosted-1.dist-info/METADATA", "Name: hosted\nVersion: 1\n")
    project.write("site/hosted-1.dist-info/entry_points.txt", "[vftui.runtimes]\ncloud-box = hosted:Hosted\n")
    project.config(endpoint, harness={"runtime": {"type": "cloud-box", "region": "north"}})
    result = project.vftui(
        "debug", "config.toml", "-n", 2, "-x", "pwd", env={"PYTHONPATH": str(project.path / "site")}
    )
    assert (result.code, endpoint.calls) == (1, [])
    lines = result.stdout.splitlines()
    assert lines[0].startswith("task 0  boot ")
    assert lines[0].endswith("  ok")
    assert lines[1] == "    pwd in north␛[2J"
    assert lines[2].endswith("command failed: it exited with 1")
