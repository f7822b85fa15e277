"""Element-wise operators on two shapes that broadcast from the right."""

from xpusim.device_api.declare import In, Launch, Out, Shape, operator, require, vector_work
from xpusim.device_api.dtypes import FLOATS, T
from xpusim.kernels import elementwise


@operator({T: FLOATS})
def broadcast_add(x: In[T], y: In[T], z: Out[T], xshape: Shape, yshape: Shape) -> Launch:
    """x + y"""
    rank = max(len(xshape), len(yshape))
    x.reads(xshape=(1,) * (rank - len(xshape)) + xshape)
    y.reads(yshape=(1,) * (rank - len(yshape)) + yshape)
    compatible = all(1 in sizes or sizes[0] == sizes[1] for sizes in zip(x.shape, y.shape))
    require(compatible, f"xshape {list(xshape)} and yshape {list(yshape)} do not broadcast")
    z.writes(shape=tuple(map(max, x.shape, y.shape))).may_coincide_with(x, y)
    return Launch(vector_work(z.size), elementwise.binary, "add", x, y, z)
