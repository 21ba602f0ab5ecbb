"""These are the names that a lambda may use.

An attribute is checked by its name alone, whatever it is read from, so each name here must be
harmless on every object in reach: no file access, no randomness, no writing in place.
"""


def _words(*texts: str) -> frozenset[str]:
    return frozenset(" ".join(texts).split())


MODULES = _words("torch F math fit")

BUILTINS = _words(
    "abs all any bool divmod enumerate float int len list max min pow range reversed round "
    "slice sorted sum tuple zip"
)

FUNCTIONAL = _words(
    """
    adaptive_avg_pool1d adaptive_avg_pool2d adaptive_max_pool1d adaptive_max_pool2d avg_pool1d
    avg_pool2d bilinear celu conv1d conv2d conv_transpose1d cosine_similarity elu gelu glu
    grid_sample group_norm hardshrink hardsigmoid hardswish hardtanh huber_loss interpolate
    kl_div l1_loss layer_norm leaky_relu linear log_softmax logsigmoid lp_pool1d max_pool1d
    max_pool2d mish mse_loss normalize one_hot pad pairwise_distance prelu relu relu6 rms_norm
    selu sigmoid silu smooth_l1_loss softmax softmin softplus softshrink softsign tanh
    tanhshrink threshold unfold
    """
)

_ELEMENTWISE = """
    abs absolute acos acosh add addcdiv addcmul angle arccos arcsin arcsinh arctan arctan2 asin
    asinh atan atan2 atanh bitwise_and bitwise_not bitwise_or bitwise_xor ceil clamp clamp_max
    clamp_min clip complex conj copysign cos cosh deg2rad degrees digamma div divide entr eq erf
    erfc erfcx erfinv exp exp2 expit expm1 fabs float_power floor floor_divide fmax fmin fmod
    frac gammaln ge greater gt heaviside hypot i0 imag isclose isfinite isin isinf isnan le lerp
    less lgamma log log10 log1p log2 log_ndtr logaddexp logical_and logical_not logical_or
    logical_xor logit lt masked_fill maximum minimum mul multiply nan_to_num ndtr ndtri ne neg
    negative polar pow rad2deg radians real reciprocal remainder round rsqrt sgn sign signbit sin
    sinc sinh sqrt square sub subtract tan trunc where xlog1py xlogy
"""
_REDUCTIONS = """
    all amax amin aminmax any argmax argmin argsort bincount bucketize corrcoef count_nonzero cov
    cummax cummin cumprod cumsum cumulative_trapezoid diff gradient histc indices kthvalue
    logcumsumexp logsumexp max mean median min mode msort nanmean nanmedian nanquantile nansum
    norm prod quantile searchsorted sort std std_mean sum topk trapezoid trapz unique values var
    var_mean
"""
_SHAPES = """
    T mT broadcast_tensors broadcast_to cartesian_prod cat chunk clone column_stack combinations
    concat concatenate contiguous detach device diag diag_embed diagonal dim dtype expand
    expand_as flatten flip fliplr gather hstack index_add index_select masked_select meshgrid
    moveaxis movedim narrow ndim nonzero numel permute repeat repeat_interleave reshape
    reshape_as roll rot90 scatter scatter_add scatter_reduce select shape size split squeeze stack
    swapaxes t take take_along_dim tensor_split tile transpose tril tril_indices triu triu_indices
    unbind unflatten unsqueeze view view_as view_as_real vstack
"""
_TYPES = """
    bool complex64 double eps finfo float float32 float64 int int32 int64 item long tiny to
    tolist type_as
"""
_CONSTANTS = """
    arange as_tensor bartlett_window blackman_window comb e eye factorial full full_like
    hamming_window hann_window inf linspace logspace nan new_full new_ones new_tensor new_zeros
    ones ones_like pi tau tensor zeros zeros_like
"""
_ALGEBRA = """
    addmm baddbmm bmm cdist cholesky cross det dot eigh eigvalsh einsum inner inv kron linalg lstsq
    matmul matrix_norm mm mv outer pinv qr slogdet solve special svd svdvals tensordot trace vander
    vecdot vector_norm solution eigenvalues eigenvectors
"""
_SPECTRA = "fft fft2 fftfreq fftshift ifft ifft2 irfft irfft2 rfft rfft2 rfftfreq stft"
_MAPPINGS = "items keys"

ATTRIBUTES = FUNCTIONAL | _words(
    _ELEMENTWISE, _REDUCTIONS, _SHAPES, _TYPES, _CONSTANTS, _ALGEBRA, _SPECTRA, _MAPPINGS
)

RANDOM_STARTS = _words("rand randn normal")
"""These are allowed only in a global's starting value, which is drawn once from the run's seed."""

RANDOM = RANDOM_STARTS | _words(
    "rand_like randn_like randint randint_like randperm bernoulli multinomial poisson dropout "
    "rrelu gumbel_softmax manual_seed Generator empty empty_like"
)
