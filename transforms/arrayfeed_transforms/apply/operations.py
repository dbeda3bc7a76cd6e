"""The TensorFlow operations that a graph may hold. A `*` stands for any letters."""

import fnmatch
import functools

_ARITHMETIC = """
    Abs AccumulateNV2 Acos* Add AddN AddV2 All Angle Any ApproximateEqual ArgM* Asin* Atan* Bessel*
    Betainc Bitwise* Cast Ceil ClipByValue Complex* Conj* Cos* Cross Cum* Dawsn Digamma Div* Equal
    Erf* EuclideanNorm Exp Expint Expm1 Floor* Fresnel* Greater* Igamma Igammac Imag Inv Invert
    IsFinite IsInf IsNan LeftShift Less* Lgamma Log* Max Maximum Mean Min Minimum Mod Mul MulNoNan
    Ndtri Neg NextAfter NotEqual Polygamma PopulationCount Pow Prod Real* Reciprocal RightShift Rint
    Round Rsqrt Sigmoid Sign Sin* Spence Sqrt Square* Sub Sum Tan* ToBool Truncate* Xdivy Xlog* Zeta
"""
_ALGEBRA_AND_SIGNALS = """
    *FFT* *MatMul* Adjust* AudioSpectrogram AvgPool* BandedTriangularSolve BatchToSpace* BiasAdd*
    Cholesky Conv Conv2D* Conv3D* CropAndResize DepthToSpace DepthwiseConv2dNative Dilation2D Eig
    Einsum Elu Extract* FakeQuant* FusedBatchNorm* HSVToRGB ImageProjective* IsotonicRegression
    L2Loss LRN LeakyRelu Lu Matrix* MaxPool* Mfcc NonMaxSuppression* Qr RGBToHSV Relu* Resize*
    ScaleAndTranslate SelfAdjointEig* Selu Soft* SpaceTo* Svd Tridiagonal*
"""
_ARRANGEMENT = """
    *Bincount *SetOperation Bitcast Broadcast* Bucketize Concat ConcatV2 Const DataFormat* DeepCopy
    Diag* DynamicPartition DynamicStitch Empty EmptyTensorList EnsureShape ExpandDims Fill Gather*
    HistogramFixedWidth Identity IdentityN
    InTopK* Inplace* InvertPermutation LinSpace ListDiff LowerBound
    MirrorPad NthElement OneHot OnesLike Optional* Pack Pad PadV2 ParallelDynamicStitch Ragged*
    Range Rank Reshape Reverse* Roll ScatterNd Segment* Select* SetSize Shape* Size Slice Snapshot
    SparseAdd SparseConcat SparseCross* SparseDense* SparseFill* SparseRe* SparseSegment*
    SparseSlice SparseSoftmax SparseSparse* SparseSplit SparseTensorDenseAdd SparseToDense Split*
    Squeeze StridedSlice TensorList* TensorScatter* TensorStridedSliceUpdate Tile TopK* Transpose
    Unique UniqueV2 UniqueWithCounts* Unpack UnravelIndex UnsortedSegment* UpperBound Where
    ZerosLike
"""
_TEXT = """
    *codeBase64 *codeJpeg *codePng *codeWav AsString DecodeBmp DecodeCSV DecodeGif DecodeImage
    DecodePaddedRaw DecodeRaw EditDistance Fingerprint ParseExampleV2 ParseSequenceExampleV2
    ParseTensor ReduceJoin Regex* SerializeTensor StaticRegex* String* Substr Unicode*
"""
_CONTROL = """
    Assert Case CheckNumerics* If NoOp PartitionedCall Placeholder* PreventGradient Print PrintV2
    StatefulPartitionedCall Stateless* StopGradient While
"""
_STATE_IN_MEMORY = """
    AnonymousHashTable AssignVariableOp DisableCopyOnRead HashTableV2 InitializeTableV2 LookupTable*
    Multinomial MutableHashTableV2 RandomGamma RandomPoissonV2 RandomShuffle RandomStandardNormal
    RandomUniform* ReadVariableOp ResourceGather* VarHandleOp VarIsInitializedOp VariableShape
"""
_PATTERNS = " ".join(
    [_ARITHMETIC, _ALGEBRA_AND_SIGNALS, _ARRANGEMENT, _TEXT, _CONTROL, _STATE_IN_MEMORY]
).split()

READS_ASSETS = {
    *("InitializeTableFromTextFileV2", "InitializeTableFromDataset", "TFRecordDataset"),
    *("TensorSliceDataset", "RangeDataset", "FlatMapDataset", "MapDataset", "ZipDataset"),
}
"""tf.Transform fills a lookup table from a vocabulary file with these."""
PASSES_PATHS = {
    *("Const", "Identity", "NoOp", "Cast", "ExpandDims", "ConcatV2", "AddV2", "StringToNumber"),
    "StatefulPartitionedCall",
}
"""What may stand beside those. None of them makes text where there is none."""
SAVES = {"SaveV2", "RestoreV2", "MergeV2Checkpoints", "ShardedFilename"}
"""Every SavedModel has two functions with these, which loading it does not run."""


@functools.cache
def is_harmless(operation: str) -> bool:
    """Whether it touches no file, no network and no Python."""
    return any(fnmatch.fnmatchcase(operation, pattern) for pattern in _PATTERNS)
