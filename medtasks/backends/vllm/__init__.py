"""`--model medtasks-vllm`: starts `vllm serve` for one run, and from there is `medtasks-api`."""

import json
import os
import shutil
import sys
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from lm_eval.api.instance import Instance

from medtasks.backends.api import MedtasksAPI
from medtasks.backends.api.calls import FROM_THE_HARNESS, ApiOptions, Call, Fields, Picture, nested
from medtasks.backends.api.first_token import spelling
from medtasks.backends.api.server import Server, ask
from medtasks.backends.prompting import Prompter
from medtasks.backends.vllm.process import ADDRESS, Process
from medtasks.backends.vllm.weights import Files, merged
from medtasks.chat.client import CallError, ChatClient, Turns
from medtasks.chat.completion import Completion
from medtasks.core.errors import MedtasksError, OptionError, install_command, some
from medtasks.core.hashing import digest
from medtasks.core.item import Item
from medtasks.core.options import VLLM, argument_role, without_keys
from medtasks.parsing.reasoning import thought_start

_RIGHT = {"interleave_mm_strings": True, "generation_config": "vllm", "max_model_len": "auto"}
_VERBATIM = {"skip_special_tokens": False, "spaces_between_special_tokens": False}  # tags of thoughts and boxes stay
_RESERVED = ("host", "port", "uds", "api_key", "base_url", "model", "served_model_name", "config", "chat_template")
_ITS_LORA = ("enable_lora", "lora_modules", "lora_local_path")
_SYNONYMS = {  # medtasks-hf's names
    "processor": "mm_processor_kwargs",
    "min_pixels": "mm_processor_kwargs.min_pixels",
    "max_pixels": "mm_processor_kwargs.max_pixels",
    "max_length": "max_model_len",
    "chat_template_args": "chat_template_kwargs",
    "enable_thinking": "chat_template_kwargs.enable_thinking",
}
_SAMPLING = (  # vLLM passes over a field that it does not know
    "bad_words frequency_penalty ignore_eos logit_bias max_tokens min_p min_tokens presence_penalty "
    "repetition_penalty seed stop stop_token_ids temperature top_k top_p"
)
_SEQUENCES = 256  # that an engine runs at once, unless max_num_seqs says otherwise
_MOST_CONNECTIONS = 900  # most systems let a process open 1,024 files
_LEAD = "medtasks_lead"  # the template's variable for what stands between a prompt and its answer


class MedtasksVLLM(MedtasksAPI):
    """Takes `pretrained`, `revision`, `peft`, `vllm`, the arguments of `medtasks-api`, and vLLM's engine arguments."""

    server: "OwnServer"

    def __init__(
        self, pretrained: str, revision: object = None, peft: str | None = None, vllm: str = "vllm", **arguments: Any
    ) -> None:
        from transformers import AutoProcessor

        given = {name: value for name, value in arguments.items() if name not in FROM_THE_HARNESS}
        if reserved := [name for name in given if name.replace("-", "_") in (*_RESERVED, *_ITS_LORA)]:
            raise OptionError(f"{VLLM} sets {some(reserved)} itself. Give pretrained=MODEL, and peft= for an adapter.")
        if without_keys(given) != given:
            raise OptionError("Put the hub's token in HF_TOKEN. Other users can read a program's arguments.")
        self._program = _program(vllm)
        self._given = {"pretrained": pretrained, "revision": revision, "peft": peft, **given}
        self._base = Files.of(str(pretrained), str(revision) if revision else None)
        self._adapter = Files.of(str(peft), None) if peft else None
        self._trusts_code = bool(arguments.get("trust_remote_code"))
        self._gpu = str(arguments.get("device") or "")
        engine = nested((_its_name(name), value) for name, value in given.items())
        ours = {name: engine.pop(name) for name in ApiOptions.model_fields if name in engine}
        self._is_quantized = bool(engine.get("quantization") or self._base.config.get("quantization_config"))
        if peft and self._base.config.get("quantization_config"):
            raise OptionError("An adapter cannot be merged into quantized weights. Name the unquantized pretrained=.")
        self._engine = engine
        self._hash = self._base.weights_hash
        if self._adapter:
            self._hash = digest(self._hash, self._adapter.weights_hash, self._adapter.settings_hash)[:32]
        copies = int(engine.get("data_parallel_size", 1))
        in_flight = min(copies * int(engine.get("max_num_seqs", _SEQUENCES)) * 5 // 4, _MOST_CONNECTIONS)
        place = {"base_url": f"{ADDRESS}/v1", "model": str(pretrained), "revision": self._hash}
        extra = {"extra_body": _VERBATIM | ours.get("extra_body", {})}
        super().__init__(**{"concurrency": in_flight, "timeout": 7200, "attempts": 2} | ours | place | extra)
        self._release = _release(self._program)
        self.server = OwnServer(self.options, self._start, copies, keeps_images=bool(self._release))
        self.processor = AutoProcessor.from_pretrained(self._base.folder, trust_remote_code=self._trusts_code)
        if not isinstance(self.processor.chat_template, str):
            raise OptionError(f"{pretrained} has no chat template, which vLLM's chat route needs. Use medtasks-hf.")
        self._prompter = Prompter(None, self._rendered, False)
        self.enable_thinking = self._prompter.opens_thought  # this raises the budget
        self.opens_thought = self.enable_thinking and not engine.get("reasoning_parser")  # which would add the tags
        self._most_images = 1
        self._weighing: dict[Sequence[str], Fields] = {}

    def chat_template(self, chat_template: object = False) -> str:
        return str(self.processor.chat_template)

    def preflight(self, task: str, method: str, items: Sequence[Item[Any]]) -> None:
        super().preflight(task, method, items)
        self._most_images = max([self._most_images, *(len(item.all_images) for item in items)])

    def get_model_info(self) -> dict[str, Any]:
        """Return what the harness saves under `config`, and end the server, since the run is over."""
        self.server.close()
        return super().get_model_info()

    def model_facts(self) -> dict[str, Any]:
        config, dtype = self._base.config, self._engine.get("dtype", "auto")
        saved = config.get("dtype") or config.get("torch_dtype")
        return super().model_facts() | {
            "model": VLLM,
            "model_args": {name: value for name, value in self._given.items() if value is not None},
            "served_model": None,
            "model_revision": self._given["revision"] or "main",
            "model_sha": self._base.commit,
            "model_dtype": dtype if dtype != "auto" or saved == "float32" else saved,  # vLLM halves float32
            "peft_sha": self._adapter and self._adapter.commit,
            "weights_hash": self._hash,
            "vllm_version": self._release,
        }

    def _completions(self, requests: Sequence[Instance]) -> list[tuple[Call, Completion]]:
        try:
            answered = super()._completions(requests)
        except BaseException:
            self.server.close()
            raise
        for call, completion in answered if self.opens_thought else ():
            if call.is_ours and not call.answers and completion.finish == "stop" and not thought_start(completion.text):
                completion.text = f"<think>{completion.text}"  # it ended within its thought
        return answered

    def _weights(self) -> Sequence[object]:
        shaping = {name: value for name, value in self._engine.items() if argument_role(name) in ("replies", None)}
        return VLLM, self._hash, self._base.settings_hash, shaping, self._release

    def _fields(self, generation: Fields, answers: Sequence[str]) -> Fields:
        if answers:
            if answers not in self._weighing:
                self._weighing[answers] = self._likelihood_fields(answers)
            return self._weighing[answers]
        fields = super()._fields({("min_tokens" if k == "min_new_tokens" else k): v for k, v in generation.items()}, ())
        if unknown := fields.keys() - self.options.extra_fields.keys() - set(_SAMPLING.split()):
            raise OptionError(f"{VLLM} cannot use {some(sorted(unknown))} in --gen_kwargs. It takes: {_SAMPLING}.")
        return fields

    def _likelihood_fields(self, answers: Sequence[str]) -> Fields:
        """Ask for the very tokens that `medtasks-hf` weighs, after the same text, which closes an open thought."""
        tokenizer = getattr(self.processor, "tokenizer", self.processor)
        prompt, tokens = self._rendered([{"role": "user", "content": "?"}]), []
        for answer in answers:
            context, continuation = self._prompter.answered(prompt, answer)
            before, after = (tokenizer.encode(t, add_special_tokens=False) for t in (context, context + continuation))
            tokens.append(after[len(before)] if len(after) == len(before) + 1 else None)
        fields = self.options.likelihood_fields()
        if None not in tokens:
            fields["logprob_token_ids"] = tokens
        if lead := self._prompter.gap.rstrip(" "):
            fields["chat_template_kwargs"] = {**fields.get("chat_template_kwargs", {}), _LEAD: lead}
        return fields

    def _rendered(self, turns: Turns) -> str:
        """Return a conversation of text as the server will write it."""
        is_open = turns[-1]["role"] == "user"
        if hasattr(self.processor, "tokenizer"):
            turns = [{**turn, "content": [{"type": "text", "text": turn["content"]}]} for turn in turns]
        arguments = {"tokenize": False, "add_generation_prompt": is_open, **(self.chat_template_args or {})}
        return str(self.processor.apply_chat_template(turns, **arguments))

    def _start(self, process: Process) -> bool:
        folder, given = self._base.folder, self._engine
        if self._adapter:
            folder = merged(self._base, self._adapter, process.scratch, given.get("dtype", "auto"), self._trusts_code)
        flags = _RIGHT | given | {"served_model_name": self.options.model}
        flags["limit_mm_per_prompt"] = {"image": self._most_images, "video": 0} | given.get("limit_mm_per_prompt", {})
        if not self._is_quantized:  # in bfloat16, two answers' logits often tie
            flags["hf_overrides"] = {"head_dtype": "float32"} | given.get("hf_overrides", {})
        if self._trusts_code:
            flags["trust_remote_code"] = True
        if self._prompter.gap.rstrip(" "):
            flags["chat_template"] = template = process.folder / "template.jinja"
            template.write_text(self.chat_template().removesuffix("\n") + "{{ " + _LEAD + " | default('') }}", "utf-8")
        command = [str(self._program), "serve", str(folder), *(word for each in flags.items() for word in _flag(*each))]
        return process.start(command, _environment(self._gpu))


class OwnServer(Server):
    """A vLLM that starts when it is first asked, so a finished run needs no GPU to be repeated."""

    def __init__(self, options: ApiOptions, start: Callable[[Process], bool], copies: int, keeps_images: bool) -> None:
        super().__init__(options)
        self.name, self.check = "vLLM", "The end of its log follows"
        self._start, self._copies, self._keeps_images = start, copies, keeps_images
        self.process: Process | None = None
        self._log = ""

    def connect(self, attempts: int | None = None) -> ChatClient:
        if not self.process:
            self.process = Process()
            if not self._start(self.process):
                raise self.failure(f"ended before it was ready. {self.check}.")
        given, socket = self.options, self.process.socket
        return ChatClient(given.base_url, given.model, (), given.timeout, attempts or given.attempts, socket)

    def stop(self, client: ChatClient) -> None:
        """End the server too: its hundreds of unfinished replies could take many minutes."""
        super().stop(client)
        if self.process:
            self._log = self.process.end_of_log()
            self.process.close()

    def close(self) -> None:
        if self.process:
            self.process.close()
        self.process = None

    def failure(self, problem: str) -> MedtasksError:
        log = (self.process and self.process.end_of_log()) or self._log
        return super().failure(f"{problem}\n\n{log}")

    def require_whole_prompts(self, calls: Collection[Call]) -> None:
        """Its flags keep images in their places, and it refuses a prompt that is too long."""

    def ask(self, client: ChatClient, call: Call, pictures: Sequence[Picture]) -> Completion:
        """Name an image that vLLM already has, which spares it decoding and hashing that again."""
        # Each copy of the model has its own prefix cache, so one copy gets all the labels of an image.
        copy = int(digest(call.image_keys), 16) % self._copies if call.answers and call.image_keys else None
        headers = {"X-data-parallel-rank": str(copy)} if copy is not None and self._copies > 1 else {}
        completion = None
        if self._keeps_images and any(picture.was_sent for picture in pictures):
            named = [p.part | {"uuid": p.key} | ({"image_url": None} if p.was_sent else {}) for p in pictures]
            with suppress(CallError):  # it has dropped one from its cache
                completion = ask(client, call, named, headers)
        completion = completion or ask(client, call, [p.part | {"uuid": p.key} for p in pictures], headers)
        for picture in pictures:
            picture.was_sent = True
        listed = completion.top_tokens or []
        if "logprob_token_ids" in call.fields and len({spelling(token) for token, _ in listed}) < len(listed):
            completion.top_tokens = listed[1:]  # the likeliest token is always listed, here as another spelling
        return completion


def _its_name(name: str) -> str:
    """Return an argument's name as vLLM has it."""
    first, dot, rest = name.partition(".")
    return _SYNONYMS.get(first, first.replace("-", "_")) + dot + rest


def _flag(name: str, value: object) -> list[str]:
    words = name.replace("_", "-")
    if isinstance(value, bool):
        return [f"--{words}" if value else f"--no-{words}"]
    if value is None:
        return []
    values = value if isinstance(value, list) else [value]
    return [f"--{words}", *(json.dumps(each) if isinstance(each, dict) else str(each) for each in values)]


def _environment(device: str) -> dict[str, str]:
    """Return the server's environment, in which it contacts nobody and its processes meet on loopback."""
    loopback = {"VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    environment = ({} if "VLLM_HOST_IP" in os.environ else loopback) | os.environ
    environment.pop("VLLM_API_KEY", None)
    if first := int(device.removeprefix("cuda:")) if device.removeprefix("cuda:").isdecimal() else 0:
        visible = environment.get("CUDA_VISIBLE_DEVICES")
        environment["CUDA_VISIBLE_DEVICES"] = ",".join(visible.split(",")[first:]) if visible else str(first)
    return environment | {"VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1"}


def _program(name: str) -> Path:
    if not (found := shutil.which(Path(name).expanduser()) or shutil.which(name, path=Path(sys.executable).parent)):
        raise OptionError(
            f"There is no program {name}. Run {install_command('vllm')}, or name the program of another environment "
            "with vllm=PATH in --model_args."
        )
    return Path(found)


def _release(program: Path) -> str | None:
    """Return the version of vLLM in a program's environment. `vllm --version` would take many seconds."""
    installed = sorted(program.resolve().parents[1].glob("lib/python*/*-packages/vllm-*.dist-info"))
    return installed[-1].stem.removeprefix("vllm-") if installed else None
