"""`turnwatch policy check`. It reads only its files, so it needs no deployment."""

from pathlib import Path

from stream_app.analysis.policy_cases import Result, check_cases
from stream_app.cli.terminal import counted, out, print_json, printable
from stream_app.model.policy import Policy, load_policy


def check(file: Path, cases_file: Path | None, as_json: bool) -> int:
    policy = load_policy(file)
    results = check_cases(cases_file, policy) if cases_file else []
    misses = [result for result in results if result.missed]
    cases, missed = len({each.case for each in results}), len({each.case for each in misses})
    if as_json:
        report = {"version": policy.version, "variants": variants_of(policy)}
        print_json(report | {"cases": cases, "missed": missed, "misses": misses})
        return int(bool(misses))
    out.print(f"{printable(str(file))} is valid. Its version is {policy.version}.", soft_wrap=True)
    print_variants(policy)
    for miss in misses:
        out.print(_line(miss), style="red", soft_wrap=True)
    if cases_file:
        out.print(f"{cases - missed:,} of {counted(cases, 'case')} passed.")
    return int(bool(misses))


def variants_of(policy: Policy) -> list[dict[str, object]]:
    return [
        {"version": version, "tenant": tenant, "experiment": experiment, "arm": arm, "shadow": own.shadow}
        for version, (own, tenant, experiment, arm) in policy.variants.items()
    ]


def print_variants(policy: Policy) -> None:
    if len(policy.variants) > 1:
        for version, variant in policy.variants.items():
            out.print(f"  {version}  {printable(policy.sessions_of(variant))}", soft_wrap=True)
    if notice := policy.shadow_notice:
        out.print(printable(notice), style="bold yellow", soft_wrap=True)


def _line(miss: Result) -> str:
    name = f" ({printable(miss.name)})" if miss.name else ""
    arm = f", in the {miss.arm} arm" if miss.arm else ""
    why = f" ({', '.join(miss.reasons)})" if miss.reasons else ""
    return (
        f"Case {miss.case}{name}{arm}: expected {', '.join(miss.expected)}; got {', '.join(miss.got)}{why}."
    )
