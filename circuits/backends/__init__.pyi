from .base import Backend as Backend
from .base import Request as Request
from .catalogue import BACKENDS as BACKENDS
from .catalogue import get_backend as get_backend
from .schedule import Schedule as Schedule
from .schedule import Stage as Stage
