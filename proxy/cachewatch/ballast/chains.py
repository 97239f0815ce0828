"""A history that is sent together with the id of the server's own copy. Both are billed."""

from cachewatch.conversations.round import Round


def sent_again(new: Round) -> set[int]:
    """The blocks that repeat earlier ones because of that, in this request or in those that the server holds."""
    if not new.held:
        return set()
    own = new.blocks[new.held.stop :]
    # A request that continues rightly holds only what came after the last reply.
    if not any(block.role == "assistant" for block in own):
        return set()
    if set(own).isdisjoint(new.blocks[new.held.start : new.held.stop]):
        return set()
    first_at: dict[int, int] = {}
    indexes = range(new.held.start, len(new.blocks))
    return {index for index in indexes if first_at.setdefault(new.blocks[index].digest, index) != index}
