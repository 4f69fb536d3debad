"""The commands that start an engine: `run`, `resume`, `rescore`, `regrade` and `fork`."""

from typing import Annotated, Literal

import typer

from vftui.cli.options import (
    AsJson,
    Concurrent,
    Detach,
    FailUnder,
    Model,
    Name,
    NoUi,
    Output,
    Rollouts,
    Shuffle,
    Tags,
    Target,
    Tasks,
    Where,
    as_overrides,
    positional,
    split_run,
)


def run(
    arguments: Target = None,
    model: Model = None,
    vary: Annotated[
        list[str] | None, typer.Option(metavar="KEY=A,B", help="Try each value of a key. It may be repeated.")
    ] = None,
    race: Annotated[
        bool, typer.Option("--race", help="Stop each eval once another is clearly better.")
    ] = False,
    from_run: Annotated[
        str | None, typer.Option("--from", metavar="RUN", help="Run only the tasks of this run, or RUN:EVAL.")
    ] = None,
    where: Annotated[
        str | None,
        typer.Option(
            metavar="FILTER", help="With --from, take only the tasks that have a matching rollout there."
        ),
    ] = None,
    name: Name = None,
    tags: Tags = None,
    tasks: Tasks = None,
    rollouts: Rollouts = None,
    concurrent: Concurrent = None,
    shuffle: Shuffle = False,
    output: Output = None,
    fail_under: FailUnder = None,
    no_ui: NoUi = False,
    as_json: AsJson = False,
    detach: Detach = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the evals and estimate their cost; call no model.")
    ] = False,
) -> None:
    """Run an eval, or a grid of models, tasksets and settings.

    You may give several configs, tasksets and models. Every model then runs on every taskset, with every value that
    --vary lists. Any config key can be set as a flag: --KEY VALUE.

    Examples:
      vftui run gsm8k -m openai/gpt-5-mini -n 100
      vftui run eval.toml -r 4 --max-cost-usd 5
      vftui run eval.toml -m my-model --client.base-url http://127.0.0.1:8000/v1
      vftui run eval.toml -m a -m b --vary sampling.temperature=0,0.7
    """
    from vftui.config.reading.verifiers_keys import command_switches
    from vftui.control.launch import EngineSpec

    named = as_overrides(
        model=model,
        vary=vary,
        race=race,
        from_run=from_run,
        where=where,
        name=name,
        tag=tags,
        num_tasks=tasks,
        num_rollouts=rollouts,
        max_concurrent=concurrent,
        shuffle=shuffle,
        output_dir=output,
        fail_under=fail_under,
    )
    spec = EngineSpec(arguments=[*(arguments or []), *named])
    dry_in_config, plain_in_config = command_switches(spec.arguments)
    if dry_run or dry_in_config:
        from vftui.cli.launch.dry_run import show_plan

        show_plan(spec.arguments, as_json)
        return
    from vftui.cli.launch import drive

    raise typer.Exit(drive(spec, no_ui=no_ui or plain_in_config, as_json=as_json, detach=detach))


def resume(
    arguments: Annotated[list[str] | None, positional("RUN")] = None,
    tasks: Tasks = None,
    rollouts: Rollouts = None,
    concurrent: Concurrent = None,
    fail_under: FailUnder = None,
    add_model: Annotated[
        list[str] | None,
        typer.Option(metavar="MODEL", help="Run this model too. Any --client flags then apply only to it."),
    ] = None,
    replay: Annotated[
        Literal["lenient", "strict", "off"],
        typer.Option(
            help="When to use a stored reply. lenient overlooks noise such as clock times, "
            "strict needs an exact match, and off starts unfinished rollouts over."
        ),
    ] = "lenient",
    rerun_changed: Annotated[
        bool,
        typer.Option(
            "--rerun-changed", help="Accept changed data, settings or code, and rerun what they touch."
        ),
    ] = False,
    reprice: Annotated[
        bool, typer.Option("--reprice", help="Apply the config's prices to calls that already have a cost.")
    ] = False,
    retry: Annotated[list[str] | None, typer.Option(metavar="ID", help="Sample this rollout afresh.")] = None,
    no_ui: NoUi = False,
    as_json: AsJson = False,
    detach: Detach = False,
) -> None:
    """Go on with a run after a crash, a stop or errors.

    The replies that the run stored are replayed, and are not paid for again. A larger -n or -r grows the run, and
    you may change any setting that cannot change a score. RUN defaults to the latest run, and RUN:EVAL resumes only
    some of its evals.

    Examples:
      vftui resume
      vftui resume pick --max-cost-usd 20 -c 16
      vftui resume pick --add-model openai/gpt-5-mini
    """
    from vftui.cli.launch import drive
    from vftui.control.launch import EngineSpec

    folder, evals, overrides = split_run(arguments or [])
    named = as_overrides(
        num_tasks=tasks, num_rollouts=rollouts, max_concurrent=concurrent, fail_under=fail_under
    )
    spec = EngineSpec(
        arguments=[*overrides, *named],
        resume=folder,
        evals=evals,
        add_models=add_model or [],
        replay=replay,
        rerun_changed=rerun_changed,
        reprice=reprice,
        retry=retry or [],
    )
    raise typer.Exit(drive(spec, no_ui=no_ui, as_json=as_json, detach=detach))


def rescore(
    arguments: Annotated[list[str] | None, positional("RUN CONFIG")] = None,
    concurrent: Concurrent = None,
    output: Output = None,
    fail_under: FailUnder = None,
    no_ui: NoUi = False,
    as_json: AsJson = False,
) -> None:
    """Score a run's stored traces again, as a new run.

    Use it after you change a reward, a matcher or a judge. The agent is not called. It uses the taskset's code as
    it is now, and the run's own config unless you give a CONFIG file. Any config key can be set as a flag:
    --KEY VALUE. RUN defaults to the latest run.

    Examples:
      vftui rescore last
      vftui rescore last eval.toml --name rejudged
    """
    from vftui.cli.launch import drive
    from vftui.control.launch import EngineSpec

    folder, evals, rest = split_run(arguments or [])
    named = as_overrides(max_concurrent=concurrent, output_dir=output, fail_under=fail_under)
    raise typer.Exit(
        drive(
            EngineSpec(arguments=[*rest, *named], rescore=folder, evals=evals), no_ui=no_ui, as_json=as_json
        )
    )


def regrade(
    arguments: Annotated[list[str] | None, positional("RUN CONFIG")] = None,
    where: Where = "",
    concurrent: Concurrent = None,
    output: Output = None,
    fail_under: FailUnder = None,
    no_ui: NoUi = False,
    as_json: AsJson = False,
    detach: Detach = False,
) -> None:
    """Replay a run's actions and grade them again, as a new run.

    Use it after you mend an image, a test script or a verifier. Each rollout's recorded actions are played in a
    fresh runtime, and the agent's model is never called. With --where, the other rollouts keep their results.

    It uses the run's own config unless you give a CONFIG file. Any config key can be set as a flag: --KEY VALUE.
    RUN defaults to the latest run.

    Examples:
      vftui regrade last
      vftui regrade last eval.toml --where phase:error
    """
    from vftui.cli.launch import drive
    from vftui.control.launch import EngineSpec

    folder, evals, rest = split_run(arguments or [])
    named = as_overrides(max_concurrent=concurrent, output_dir=output, fail_under=fail_under)
    spec = EngineSpec(arguments=[*rest, *named], regrade=folder, evals=evals, where=where)
    raise typer.Exit(drive(spec, no_ui=no_ui, as_json=as_json, detach=detach))


def fork(
    arguments: Annotated[list[str], positional("RUN ID")],
    turn: Annotated[
        int, typer.Option(metavar="K", help="How many of the model's replies to keep. 0 starts over.")
    ],
    say: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Add this message from the user after the kept turns.")
    ] = None,
    model: Annotated[
        str | None, typer.Option("-m", "--model", metavar="MODEL", help="Go on with this model instead.")
    ] = None,
    rollouts: Annotated[
        str | None,
        typer.Option(
            "-r", "--num-rollouts", metavar="N", help="How many rollouts to run from there. Default: 1."
        ),
    ] = None,
    name: Name = None,
    concurrent: Concurrent = None,
    output: Output = None,
    no_ui: NoUi = False,
    as_json: AsJson = False,
    detach: Detach = False,
) -> None:
    """Sample a rollout again from one of its turns, as a new run.

    The turns that you keep are replayed for free. The fork has the run's own config, and any config key can be set
    as a flag: --KEY VALUE.

    Examples:
      vftui fork last 17-0 --turn 5 -r 8
      vftui fork last 17-0 --turn 5 --say "Read the log first." --max-turns 40
    """
    from vftui.cli.launch import drive
    from vftui.control.launch import EngineSpec
    from vftui.core.errors import InputError

    if len(arguments) < 2 or any(word.startswith("-") for word in arguments[:2]):
        raise InputError("fork takes a run and a rollout's id, as in: vftui fork last 17-0 --turn 5")
    folder, evals, _ = split_run(arguments[:1])
    named = as_overrides(num_rollouts=rollouts, name=name, max_concurrent=concurrent, output_dir=output)
    spec = EngineSpec(
        arguments=[*arguments[2:], *named],
        fork=folder,
        evals=evals,
        rollout=arguments[1],
        turn=turn,
        say=say,
        add_models=[model] if model else [],
    )
    raise typer.Exit(drive(spec, no_ui=no_ui, as_json=as_json, detach=detach))
