"""A cache that grows in place. The stock one copies all its keys and values for each new token."""

from typing import Any

from transformers.cache_utils import DynamicLayer

_LEAST_SPARE, _SPARE_SHARE = 64, 0.25  # in tokens, and of those held


def give_room(cache: Any) -> None:
    """Let a filled cache's layers of full attention grow in place. Other kinds of layer are of a bounded size."""
    for layer in getattr(cache, "layers", ()):
        if type(layer) is DynamicLayer and layer.get_seq_length():
            layer.__class__ = _RoomyLayer


class _RoomyLayer(DynamicLayer):
    def update(self, key_states: Any, value_states: Any, *_: Any, **__: Any) -> tuple[Any, Any]:
        self.keys: Any = _appended(self.keys, key_states)
        self.values: Any = _appended(self.values, value_states)
        return self.keys, self.values


def _appended(held: Any, new: Any) -> Any:
    """Return the start of a longer tensor, which it carries as `room`. A copy has none, and gets its own."""
    before, after = held.shape[-2], held.shape[-2] + new.shape[-2]
    room = getattr(held, "room", held)
    if room.shape[-2] < after:
        room = held.new_empty(*held.shape[:-2], after + max(_LEAST_SPARE, int(_SPARE_SHARE * after)), held.shape[-1])
        room[..., :before, :] = held
    room[..., before:after, :] = new
    longer = room[..., :after, :]
    longer.room = room
    return longer
