"""Activations."""

from xpusim.device_api.declare import NULL, In, Launch, MaxIn, MaxOut, Out, Size, operator, vector_work
from xpusim.device_api.dtypes import FLOATS, T
from xpusim.kernels import elementwise


@operator({T: FLOATS})
def relu(x: In[T], y: Out[T], len: Size, x_max: MaxIn = NULL, y_max: MaxOut = NULL) -> Launch:
    """max(x, 0)"""
    y.writes(len=len).may_coincide_with(x.reads(len=len))
    y_max.describes(y).may_coincide_with(x_max)
    return Launch(vector_work(len), elementwise.unary, "relu", x, y)
