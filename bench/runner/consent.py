"""Consents: asking for those that `--allow` did not give, and planning without what was declined."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from bench.findings import Consent
from bench.runner.preparation import Need, Preparation, Prepared
from bench.scenario.model import Scenario

AskConsent = Callable[[Consent, Sequence[Need]], bool]


def lacking(preparation: Preparation, prepared: Prepared) -> list[Need]:
    return [need for need in prepared.needs if need.consent not in preparation.request.allowed]


def settle_consents(
    preparation: Preparation, scenario: Scenario, prepared: Prepared, ask: AskConsent | None
) -> Prepared:
    """The plan without the optional workloads that lack a consent, and without the steps that the user declines."""
    optional = {spec.name for spec in scenario.workloads if spec.optional}
    for consent in Consent:
        needs = [need for need in lacking(preparation, prepared) if need.consent == consent]
        if not needs:
            continue
        request = preparation.request
        if ask and ask(consent, needs):
            preparation.request = replace(request, allowed=request.allowed | {consent})
            continue
        dropped = {need.workload: f"It needs --allow {consent}." for need in needs if need.workload in optional}
        declined = {
            step: f"{consent} were not allowed" if consent != Consent.INSECURE else "weaker security was declined"
            for need in (needs if ask else ())
            if need.workload not in optional
            for step in _steps_behind(preparation, prepared, need)
        }
        if dropped or declined:
            preparation.dropped |= {name: why for name, why in dropped.items() if name}
            preparation.request = replace(request, skip={**request.skip, **declined})
            prepared = preparation.check(scenario)
    return prepared


def _steps_behind(preparation: Preparation, prepared: Prepared, need: Need) -> list[str]:
    """The steps whose absence would lift the need. There are none if the baseline has it already."""
    if need.workload is None:
        return [need.step] if need.step and need.step != "baseline" else []
    needing = [
        state
        for state in prepared.plan.measured
        if any(finding.needs == need.consent for finding in preparation.workload_findings(need.workload, [state]))
    ]
    if any(state.record.kind == "baseline" for state in needing):
        return []
    changers = {step.name for step in prepared.plan.scenario.all_steps if need.workload in step.options}
    return [state.name for state in needing if state.name in changers]
