"""Rules, and the reload of the files that they start from."""

import asyncio
from collections.abc import Mapping, Sequence

from fastapi import APIRouter, Request, Response
from starlette.exceptions import HTTPException

from turnout.config.document import Document
from turnout.config.rules import Rule, RulesFile
from turnout.domain.errors import Refused, Unavailable
from turnout.rules.editing import checked_edit
from turnout.rules.listing import ListedRule, list_rules
from turnout.state.commands import ChangeRules
from turnout_gateway.admin.bodies import read_document
from turnout_gateway.gateway import Gateway
from turnout_gateway.web.dependencies import ADMIN, TheGateway, json_response

MAX_TRIES = 5
_OTHER_ENDPOINTS = ("stats", "reload")

router = APIRouter(dependencies=[ADMIN])


@router.post("/reload")
@router.post("/api/v1/rules/reload", operation_id="reload_rules")
async def reload_files(gateway: TheGateway) -> Response:
    """Rereads this gateway's files, and every replica and worker follows. A failure changes nothing."""
    return json_response(await gateway.operations.reload())


@router.get("/api/v1/rules")
async def get_rules(gateway: TheGateway) -> Response:
    """Every rule in force: the operator's, the induced and the learned."""
    return json_response([listed.written() for listed in (await _listed(gateway)).values()])


@router.get("/api/v1/rules/stats")
async def get_rule_stats(gateway: TheGateway) -> Response:
    """Each rule's firings, confidence and state, as of the policy in force."""
    return json_response([listed.stats() for listed in (await _listed(gateway)).values()])


@router.post("/api/v1/rules", status_code=201)
async def add_rules(request: Request, gateway: TheGateway) -> Response:
    """Adds one rule or a list of them: all, or none. An id that is taken is a 409."""
    body = await read_document(request)
    is_one = isinstance(body.content, Mapping) and "rules" not in body.content
    rules = await asyncio.to_thread(_read_rules, body, is_one)
    await _change(gateway, {rule.id: rule for rule in rules}, must_be_new=True)
    listed = await _listed(gateway)
    added = [listed[rule.id].written() for rule in rules if rule.id in listed]
    return json_response(added[0] if is_one and added else added, 201)


@router.get("/api/v1/rules/{rule_id:path}")
async def get_rule(rule_id: str, gateway: TheGateway) -> Response:
    return json_response((await _found(gateway, rule_id)).written())


@router.put("/api/v1/rules/{rule_id:path}")
async def put_rule(rule_id: str, request: Request, gateway: TheGateway) -> Response:
    """Replaces a rule or adds it. An induced or learned rule that is changed becomes the operator's."""
    _require_rule_path(rule_id)
    body = await read_document(request)
    if isinstance(body.content, dict):
        body.content.setdefault("id", rule_id)
    known = (await _listed(gateway)).get(rule_id)
    if known and known.written() == await asyncio.to_thread(body.plain):
        return json_response(known.written())  # storing it again would start its record afresh
    [rule] = await asyncio.to_thread(_read_rules, body, True)
    if rule.id != rule_id:
        raise body.error(("id",), f"is {rule.id!r}, but the path names {rule_id!r}")
    await _change(gateway, {rule_id: rule})
    return json_response((await _found(gateway, rule_id)).written(), 200 if known else 201)


@router.delete("/api/v1/rules/{rule_id:path}", status_code=204)
async def delete_rule(rule_id: str, gateway: TheGateway) -> Response:
    """Deletes an operator's rule. One from the files stays deleted until it is put back."""
    if not gateway.shared.control.rules.get(rule_id):  # a stored rule whose model has gone is not listed
        origin = (await _found(gateway, rule_id)).rule.origin
        if origin != "operator" and all(rule.id != rule_id for rule in gateway.config.rules):
            mend = "its model's capabilities" if origin == "induced" else "an override or a pinned rule"
            message = f"this rule is {origin}, so it cannot be deleted; change it through {mend}"
            raise Refused(message, code="not_an_operators_rule", status=409)
    await _change(gateway, {rule_id: None})
    return Response(status_code=204)


def _read_rules(body: Document, is_one: bool) -> Sequence[Rule]:
    rules = [body.validate(Rule)] if is_one else body.under("rules").validate(RulesFile).rules
    if not rules:
        raise body.error((), "should be a rule, or a list of rules")
    seen: set[str] = set()
    for rule in rules:
        if rule.id in seen or rule.id in _OTHER_ENDPOINTS:
            raise body.error(("id",), f"{rule.id!r} is {'given twice' if rule.id in seen else 'an endpoint'}")
        seen.add(rule.id)
    return [rule.model_copy(update={"origin": "operator"}) for rule in rules]


async def _change(gateway: Gateway, changes: Mapping[str, Rule | None], *, must_be_new: bool = False) -> None:
    """Checks and stores a change, and starts again if another replica's came between the two."""
    operations = gateway.operations
    async with operations.changing:
        for _ in range(MAX_TRIES):
            control, stamp = gateway.shared.control, operations.stamp()
            if must_be_new and (taken := changes.keys() & await _listed(gateway)):
                message = f"id: a rule has the id {min(taken)!r} already; replace it with PUT"
                raise Refused(message, code="rule_exists", status=409, field="id")
            edit = await asyncio.to_thread(checked_edit, gateway.config, control.rules, changes)
            command = ChangeRules(
                **stamp, rules=edit.written, forget=edit.as_in_files, checked_at=control.rules_revision
            )
            if await operations.send(command):
                return
    raise Unavailable("other changes to the rules keep coming first; try again")


async def _listed(gateway: Gateway) -> dict[str, ListedRule]:
    shared = gateway.shared
    listed: dict[str, ListedRule] = {}
    for entry in await asyncio.to_thread(list_rules, gateway.config, shared.control.rules, shared.snapshot):
        listed.setdefault(entry.rule.id, entry)  # the operator's come first
    return listed


async def _found(gateway: Gateway, rule_id: str) -> ListedRule:
    _require_rule_path(rule_id)
    if listed := (await _listed(gateway)).get(rule_id):
        return listed
    raise Refused("no rule has that id: see /api/v1/rules", code="rule_not_found", status=404)


def _require_rule_path(rule_id: str) -> None:
    if rule_id in _OTHER_ENDPOINTS:
        raise HTTPException(405)
