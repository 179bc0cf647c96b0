"""Fixed bounds on a request's size. docs/limits.md lists them for users."""

# The most that the HTTP parser takes.
MAX_URL_BYTES = 65_535
MAX_HEAD_BYTES = 1 << 20
MAX_BODY_VALUES = 32_000_000
# Several times what the limits below allow in one point or query.
MAX_ITEM_VALUES = 1_000_000
MAX_DIM = 16_384
MAX_K = 10_000
MAX_EF = 100_000
MAX_BATCH_POINTS = 100_000
MAX_BATCH_QUERIES = 10_000
MAX_BATCH_NEIGHBORS = 1_000_000
MAX_RETURNED_VALUES = 20_000_000
MAX_RETURNED_BYTES = 256 << 20
MAX_IDS = 100_000
MAX_PAGE = 10_000
MAX_TEXT = 1_024
MAX_DOCUMENT = 100_000
MAX_NGRAM = 5
MAX_TERMS = 100_000
MAX_TERM = 2**32 - 1
MAX_SVD = 1_024
# Terms times components. A fit this large takes 256 MB, in one value of the store.
MAX_SVD_VALUES = 1 << 26
MAX_TTL_SECONDS = 100 * 366 * 86_400
MAX_METADATA_BYTES = 65_536
MAX_METADATA_DEPTH = 16
MAX_FILTER_DEPTH = 16
MAX_FILTER_CONDITIONS = 256
MAX_FILTER_VALUES = 50_000
MAX_ONE_HOT_WIDTH = 4_096
MAX_PCA_INPUT = 4_096
MAX_PROJECTED_WIDTH = 256
MAX_CURVE_VALUES = 8_192
MAX_SHARDS = 1_024
MAX_WAIT_SECONDS = 3_600

MIN_INTEGER, MAX_INTEGER = -(2**63), 2**63 - 1
# The largest float32. Sums of squares of such values still fit a float64, whatever the dataset's dtype.
MAX_MAGNITUDE = 3.4028234663852886e38
# The product of two such values is still a normal float64.
MIN_DOT_MAGNITUDE = 1e-150
