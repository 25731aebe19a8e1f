"""Consents: asking for those that `--allow` did not give, and planning without what was declined."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from bench.model.findings import Consent
from bench.runner.checked_plan import CheckedPlan, Need
from bench.runner.preflight import Preflight
from bench.scenario.model import Scenario


def lacking(preflight: Preflight, checked: CheckedPlan) -> list[Need]:
    return [need for need in checked.needs if need.consent not in preflight.request.allowed]


def question_for(consent: Consent, needs: Sequence[Need]) -> str:
    return "\n".join([*(f"  {need.text}" for need in needs), f"Allow {consent}?"])


def settle_consents(
    preflight: Preflight, scenario: Scenario, checked: CheckedPlan, ask: Callable[[str], bool] | None
) -> CheckedPlan:
    """The plan without the optional workloads that lack a consent, and without the steps that the user declines."""
    optional = {spec.name for spec in scenario.workloads if spec.optional}
    for consent in Consent:
        needs = [need for need in lacking(preflight, checked) if need.consent == consent]
        if not needs:
            continue
        request = preflight.request
        if ask and ask(f"{question_for(consent, needs)} If not, what needs it is left out"):
            preflight.allow(consent)
            continue
        dropped = {need.workload: f"It needs --allow {consent}." for need in needs if need.workload in optional}
        declined = {
            step: f"{consent} were not allowed"
            if consent != Consent.INSECURE
            else "weaker security or a risk to data was declined"
            for need in (needs if ask else ())
            if need.workload not in optional
            for step in _steps_behind(preflight, checked, need)
        }
        if dropped or declined:
            preflight.dropped |= {name: why for name, why in dropped.items() if name}
            preflight.request = replace(request, skip={**request.skip, **declined})
            checked = preflight.check(scenario)
    return checked


def _steps_behind(preflight: Preflight, checked: CheckedPlan, need: Need) -> list[str]:
    """The steps whose absence would lift the need. There are none if the baseline has it already."""
    if need.workload is None:
        return [need.step] if need.step and need.step != "baseline" else []
    needing = [
        state
        for state in checked.plan.measured
        if any(finding.needs == need.consent for finding in preflight.workload_findings(need.workload, [state]))
    ]
    if any(state.record.kind == "baseline" for state in needing):
        return []
    changers = {step.name for step in checked.plan.scenario.all_steps if need.workload in step.options}
    return [state.name for state in needing if state.name in changers]
