"""The three batch APIs on the loopback server. Results come back in reverse order, at half the price."""

import json
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime

from aiohttp import web

from harness.server import Raw, parse

QUEUE_FULL = {"code": "token_limit_exceeded", "message": "Enqueued token limit reached."}


@dataclass
class Job:
    id: str
    label: str | None
    calls: dict
    created: float = field(default_factory=time.time)
    results: list | None = None
    body: dict | None = None
    over_the_limit: bool = False


class BatchDesk:
    """While `paused`, batches stay in progress. Calls for which `expires` is true are never run.

    `queue_limit` counts requests. Azure checks a file before it can be used, and refuses too many at once.
    """

    def __init__(self, server):
        self.server = server
        for method, path, handler in [
            ("POST", "/v1/files", self._upload),
            ("*", "/v1/files/{id}", self._file),
            ("GET", "/v1/files/{id}/content", self._openai_results),
            ("POST", "/v1/batches", self._openai_create),
            ("POST", "/v1/messages/batches", self._anthropic_create),
            ("GET", "/v1/messages/batches", self._anthropic_list),
            ("GET", "/v1/messages/batches/{id}", self._anthropic_get),
            ("GET", "/v1/messages/batches/{id}/results", self._anthropic_results),
            ("POST", "/{version}/models/{model}:batchGenerateContent", self._gemini_create),
            ("DELETE", "/v1/messages/batches/{id}", self._delete),
            ("DELETE", "/{version}/batches/{id}", self._delete),
            ("GET", "/{version}/batches", self._list),
            ("GET", "/{version}/batches/{id}", self._get),
        ]:
            for prefix in ("", "/openai"):
                server.app.router.add_route(method, prefix + path, handler)
        self.reset()

    def reset(self):
        self.jobs, self.files, self.expiries, self.deleted, self.pending = {}, {}, [], [], set()
        self.paused = self.drops_the_answer = self.acts_like_azure = False
        self.queue_limit = float("inf")
        self.expires = lambda call: False

    def _create(self, request, label, calls, view, **more):
        job = self.jobs[f"b{len(self.jobs)}"] = Job(f"b{len(self.jobs)}", label, calls, **more)
        if self.drops_the_answer:
            request.transport.abort()
        return web.json_response(view(job))

    async def _advanced(self, request):
        job = self.jobs.get(request.match_info["id"])
        if job is None:
            raise web.HTTPNotFound(text='{"error": {"message": "No such batch"}}', content_type="application/json")
        if job.results is None and not self.paused and not job.over_the_limit:
            job.results = [
                (key, None, None) if self.expires(call) else (key, *await self.server.answer(call, discount=0.5))
                for key, call in reversed(job.calls.items())
            ]
        return job

    async def _delete(self, request):
        self.deleted.append(request.match_info["id"])
        return web.json_response({})

    # OpenAI and Gemini share these two paths.

    async def _list(self, request):
        jobs = list(reversed(self.jobs.values()))
        if "x-goog-api-key" in request.headers:
            return web.json_response({"operations": list(map(self._gemini_view, jobs))})
        return web.json_response({"object": "list", "data": list(map(self._openai_view, jobs)), "has_more": False})

    async def _get(self, request):
        view = self._gemini_view if "x-goog-api-key" in request.headers else self._openai_view
        return web.json_response(view(await self._advanced(request)))

    async def _upload(self, request):
        form = await request.post()
        assert form["purpose"] == "batch"
        self.files[name := f"file-{len(self.files)}"] = form["file"].file.read()
        self.expiries.append(form.get("expires_after[seconds]"))
        if self.acts_like_azure:
            self.pending.add(name)
        return web.json_response({"id": name, "status": "pending" if self.acts_like_azure else "processed"})

    async def _file(self, request):
        name = request.match_info["id"]
        if request.method == "DELETE":
            self.deleted.append(name)
        self.pending.discard(name)
        return web.json_response({"id": name, "object": "file", "status": "processed"})

    async def _openai_create(self, request):
        body = await request.json()
        if body["input_file_id"] in self.pending:
            return web.json_response({"error": {"message": "The file is still pending."}}, status=400)
        lines = list(map(json.loads, self.files[body["input_file_id"]].splitlines()))
        assert {line["url"] for line in lines} == {body["endpoint"]}
        calls = {line["custom_id"]: parse(line["url"], line["body"]) for line in lines}
        enqueued = sum(len(job.calls) for job in self.jobs.values() if job.results is None and not job.over_the_limit)
        over = enqueued + len(calls) > self.queue_limit
        if over and self.acts_like_azure:
            return web.json_response({"error": QUEUE_FULL}, status=400)
        return self._create(request, body["metadata"], calls, self._openai_view, body=body, over_the_limit=over)

    def _openai_view(self, job):
        view = {"id": job.id, "created_at": int(job.created), "metadata": job.label, "status": "in_progress"}
        view["input_file_id"] = job.body["input_file_id"]
        if job.over_the_limit:
            return view | {"status": "failed", "errors": {"data": [QUEUE_FULL]}}
        if job.results is None:
            return view
        return view | {"status": "completed", "output_file_id": f"out-{job.id}", "error_file_id": f"err-{job.id}"}

    async def _openai_results(self, request):
        kind, name = request.match_info["id"].split("-")
        lines = []
        for key, reply, body in self.jobs[name].results:
            status = None if reply is None else reply.status if isinstance(reply, Raw) else 200
            if (status == 200) == (kind == "out"):
                expired = {"code": "batch_expired", "message": "The completion window expired."}
                outcome = {"response": {"status_code": status, "body": body}} if status else {"error": expired}
                lines.append(json.dumps({"custom_id": key, "response": None, "error": None} | outcome))
        return web.Response(text="\n".join(lines))

    async def _anthropic_create(self, request):
        calls = {each["custom_id"]: parse("/messages", each["params"]) for each in (await request.json())["requests"]}
        assert all(len(key) <= 64 for key in calls)
        return self._create(request, None, calls, self._anthropic_view)

    async def _anthropic_list(self, request):
        return web.json_response(
            {"data": list(map(self._anthropic_view, reversed(self.jobs.values()))), "has_more": False}
        )

    async def _anthropic_get(self, request):
        return web.json_response(self._anthropic_view(await self._advanced(request)))

    def _anthropic_view(self, job):
        return {
            "id": job.id,
            "created_at": datetime.fromtimestamp(job.created, UTC).isoformat(),
            "processing_status": "in_progress" if job.results is None else "ended",
            "request_counts": {"processing": len(job.calls), "succeeded": 0, "errored": 0, "canceled": 0, "expired": 0},
            "results_url": job.results and f"{self.server.url}/v1/messages/batches/{job.id}/results",
        }

    async def _anthropic_results(self, request):
        def result(reply, body):
            if reply is None:
                return {"type": "expired"}
            return (
                {"type": "errored", "error": body} if isinstance(reply, Raw) else {"type": "succeeded", "message": body}
            )

        results = self.jobs[request.match_info["id"]].results
        return web.Response(
            text="\n".join(json.dumps({"custom_id": key, "result": result(*rest)}) for key, *rest in results)
        )

    async def _gemini_create(self, request):
        batch = (await request.json())["batch"]
        items = batch["inputConfig"]["requests"]["requests"]
        calls = {each["metadata"]["key"]: parse(request.path, each["request"]) for each in items}
        return self._create(request, batch["displayName"], calls, self._gemini_view)

    def _gemini_view(self, job):
        state = {"displayName": job.label, "state": "BATCH_STATE_RUNNING"}
        if job.results is not None:
            items = [
                {"metadata": {"key": key}} | (body if isinstance(reply, Raw) else {"response": body})
                for key, reply, body in job.results
                if reply is not None
            ]
            state |= {"state": "BATCH_STATE_SUCCEEDED", "output": {"inlinedResponses": {"inlinedResponses": items}}}
        return {"name": f"batches/{job.id}", "metadata": state}
