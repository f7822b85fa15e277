"""The collectives. Counts are in elements, and a null stream is the default one of the communicator's device."""

from xpusim.checks.faults import report_failure
from xpusim.device.calls import Call
from xpusim.device.waits import wait_for
from xpusim.device_api.arguments import Pointer
from xpusim.device_api.bkcl.communicators import Library
from xpusim.device_api.bkcl.entry import returns_code
from xpusim.device_api.bkcl.parts import Part, valid_count, valid_op, valid_type
from xpusim.device_api.bkcl.posts import element_bytes

Stream = int | None


@returns_code
def bkcl_all_reduce(
    call: Call, comm: int, sendbuf: Pointer, recvbuf: Pointer, count: int, type: int, op: int, stream: Stream = None
) -> None:
    """Every rank gets the ranks' elements combined, in rank order. The two buffers may be the same."""
    part, count, type = Part(call, "all_reduce", comm, stream), valid_count(count), valid_type(type)
    part.sends(sendbuf, count, type)
    part.receives(recvbuf, count, type)
    part.post(count=count, type=type, op=valid_op(op), in_place_at=0)


@returns_code
def bkcl_reduce(
    call: Call,
    comm: int,
    sendbuf: Pointer,
    recvbuf: Pointer,
    count: int,
    type: int,
    op: int,
    root: int,
    stream: Stream = None,
) -> None:
    """As `bkcl_all_reduce`, but only the root gets the result, and needs a `recvbuf`."""
    part, count, type = Part(call, "reduce", comm, stream), valid_count(count), valid_type(type)
    root = part.valid_rank("root", root)
    part.sends(sendbuf, count, type)
    if part.rank == root:
        part.receives(recvbuf, count, type)
    part.post(count=count, type=type, op=valid_op(op), peer=root, in_place_at=0)


@returns_code
def bkcl_reduce_scatter(
    call: Call, comm: int, sendbuf: Pointer, recvbuf: Pointer, count: int, type: int, op: int, stream: Stream = None
) -> None:
    """Combine nranks blocks of `count`, and give block r to rank r. `recvbuf` may be that block of `sendbuf`."""
    part, count, type = Part(call, "reduce_scatter", comm, stream), valid_count(count), valid_type(type)
    part.sends(sendbuf, count, type, copies=part.ranks)
    part.receives(recvbuf, count, type)
    part.post(count=count, type=type, op=valid_op(op), in_place_at=part.rank * count * element_bytes(type))


@returns_code
def bkcl_broadcast(
    call: Call, comm: int, sendbuf: Pointer, recvbuf: Pointer, count: int, type: int, root: int, stream: Stream = None
) -> None:
    """Every rank gets the root's elements. Only the root needs a `sendbuf`, which may be its `recvbuf`."""
    part, count, type = Part(call, "broadcast", comm, stream), valid_count(count), valid_type(type)
    root = part.valid_rank("root", root)
    if part.rank == root:
        part.sends(sendbuf, count, type)
    part.receives(recvbuf, count, type)
    part.post(count=count, type=type, peer=root, in_place_at=0)


@returns_code
def bkcl_all_gather(
    call: Call, comm: int, sendbuf: Pointer, count: int, recvbuf: Pointer, type: int, stream: Stream = None
) -> None:
    """Every rank gets each rank's `count` elements, in rank order. `sendbuf` may be its own block of `recvbuf`."""
    part, count, type = Part(call, "all_gather", comm, stream), valid_count(count), valid_type(type)
    part.sends(sendbuf, count, type)
    part.receives(recvbuf, count, type, copies=part.ranks)
    part.post(count=count, type=type, in_place_at=part.rank * count * element_bytes(type))


@returns_code
def bkcl_all_to_all(
    call: Call, comm: int, sendbuf: Pointer, count: int, recvbuf: Pointer, type: int, stream: Stream = None
) -> None:
    """Block r of `sendbuf` goes to rank r, and block r of `recvbuf` comes from it. A block has `count` elements."""
    part, count, type = Part(call, "all_to_all", comm, stream), valid_count(count), valid_type(type)
    part.sends(sendbuf, count, type, copies=part.ranks)
    part.receives(recvbuf, count, type, copies=part.ranks)
    part.post(count=count, type=type)


@returns_code
def bkcl_all_to_all_v(
    call: Call,
    comm: int,
    sendbuf: Pointer,
    send_counts: Pointer,
    send_offsets: Pointer,
    send_type: int,
    recvbuf: Pointer,
    recv_counts: Pointer,
    recv_offsets: Pointer,
    recv_type: int,
    stream: Stream = None,
) -> None:
    """`bkcl_all_to_all` with blocks of any lengths. The four arrays have a `size_t` for each rank, on the device."""
    part = Part(call, "all_to_all", comm, stream)
    send_type, recv_type = valid_type(send_type, "send_type"), valid_type(recv_type, "recv_type")
    sent, received = part.table("send_counts", send_counts), part.table("recv_counts", recv_counts)
    for count, offset in zip(sent, part.table("send_offsets", send_offsets)):
        part.sends(sendbuf, count, send_type, offset=offset)
    for count, offset in zip(received, part.table("recv_offsets", recv_offsets)):
        part.receives(recvbuf, count, recv_type, offset=offset)
    part.post(type=send_type, recv_type=recv_type, send_counts=sent, recv_counts=received)


@returns_code
def bkcl_send(call: Call, comm: int, sendbuf: Pointer, count: int, peer: int, type: int, stream: Stream = None) -> None:
    """The stream goes on only once `peer` receives, so two ranks that both send first need a group."""
    part, count, type = Part(call, "send", comm, stream), valid_count(count), valid_type(type)
    part.sends(sendbuf, count, type)
    part.post(count=count, type=type, peer=part.valid_rank("peer", peer))


@returns_code
def bkcl_recv(call: Call, comm: int, recvbuf: Pointer, count: int, peer: int, type: int, stream: Stream = None) -> None:
    """Take what `peer` sends next to this rank."""
    part, count, type = Part(call, "recv", comm, stream), valid_count(count), valid_type(type)
    part.receives(recvbuf, count, type)
    part.post(count=count, type=type, peer=part.valid_rank("peer", peer))


@returns_code
def bkcl_barrier(call: Call, comm: int) -> None:
    """Block until every rank's default stream has reached its barrier. In a group it only holds the stream."""
    part = Part(call, "barrier", comm, None)
    part.post()
    if not call.state.part(Library).group.depth:
        wait_for(call, part.stream)
        report_failure(call, part.stream.device)
