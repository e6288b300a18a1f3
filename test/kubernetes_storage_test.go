package test

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/api/apitesting"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apiserver/pkg/apis/example"
	examplev1 "k8s.io/apiserver/pkg/apis/example/v1"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/etcd3"
	suite "k8s.io/apiserver/pkg/storage/testing"
	"k8s.io/apiserver/pkg/storage/value"
	"k8s.io/utils/clock"
)

// A kubeStore is Kubernetes' own storage layer on a new database.
type kubeStore struct {
	storage.Interface
	client      *kubernetes.Client
	codec       runtime.Codec
	base        *suite.PrefixTransformer
	transformer atomic.Pointer[value.Transformer]
}

func newKubeStore(t *testing.T) *kubeStore {
	c := startNode(t, t.TempDir(), "--split-at", "/pods/first/,/pods/second/,/pods/test-ns/foo", "--watch-progress-notify-interval", "1s")
	client, err := kubernetes.New(clientv3.Config{Endpoints: c.addresses(), Logger: zap.NewNop()})
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Close() }) // it reports its own cancellation

	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, metav1.SchemeGroupVersion)
	require.NoError(t, errors.Join(example.AddToScheme(scheme), examplev1.AddToScheme(scheme)))
	s := &kubeStore{
		client: client, base: suite.NewPrefixTransformer([]byte("test!"), false),
		codec: apitesting.TestCodec(serializer.NewCodecFactory(scheme), examplev1.SchemeGroupVersion),
	}
	s.use(s.base)
	compactor := etcd3.NewCompactor(client.Client, 0, clock.RealClock{}, nil)
	t.Cleanup(compactor.Stop)
	leases, versioner := etcd3.NewDefaultLeaseManagerConfig(), storage.APIObjectVersioner{}
	leases.ReuseDurationSeconds = 1
	store, err := etcd3.New(client, compactor, s.codec, func() runtime.Object { return new(example.Pod) }, func() runtime.Object { return new(example.PodList) },
		"", "/pods/", schema.GroupResource{Resource: "pods"}, s, leases, etcd3.NewDefaultDecoder(s.codec, versioner), versioner)
	require.NoError(t, err)
	t.Cleanup(store.Close)
	s.Interface = store
	return s
}

func (s *kubeStore) use(transformer value.Transformer) { s.transformer.Store(&transformer) }

func (s *kubeStore) TransformFromStorage(ctx context.Context, data []byte, c value.Context) ([]byte, bool, error) {
	return (*s.transformer.Load()).TransformFromStorage(ctx, data, c)
}

func (s *kubeStore) TransformToStorage(ctx context.Context, data []byte, c value.Context) ([]byte, error) {
	return (*s.transformer.Load()).TransformToStorage(ctx, data, c)
}

func (s *kubeStore) UpdatePrefixTransformer(modify suite.PrefixTransformerModifier) func() {
	s.use(modify(suite.NewPrefixTransformer([]byte("test!"), false)))
	return func() { s.use(s.base) }
}

func (s *kubeStore) increase(ctx context.Context, t *testing.T) int64 {
	response, err := s.client.Put(ctx, "unrelated", "")
	require.NoError(t, err)
	return response.Header.Revision
}

func (s *kubeStore) compact(ctx context.Context, t *testing.T, version string) {
	revision, err := strconv.ParseInt(version, 10, 64)
	require.NoError(t, err)
	// The first call may only learn how often it has been done.
	times, _, done, err := etcd3.Compact(ctx, s.client.Client, 0, revision)
	if err == nil && done != revision {
		_, _, _, err = etcd3.Compact(ctx, s.client.Client, times, revision)
	}
	require.NoError(t, err)
	require.Eventually(t, func() bool { return s.CompactRevision() == revision }, time.Minute, 10*time.Millisecond)
}

func (s *kubeStore) stored(ctx context.Context, t *testing.T, key string) {
	response, err := s.client.KV.Get(ctx, key)
	require.NoError(t, err)
	require.Len(t, response.Kvs, 1)
}

type kubeTest func(context.Context, *testing.T, *kubeStore)

func plain(run func(context.Context, *testing.T, storage.Interface)) kubeTest {
	return func(ctx context.Context, t *testing.T, s *kubeStore) { run(ctx, t, s) }
}

func transforming(run func(context.Context, *testing.T, suite.InterfaceWithPrefixTransformer)) kubeTest {
	return func(ctx context.Context, t *testing.T, s *kubeStore) { run(ctx, t, s) }
}

func paging(run func(context.Context, *testing.T, storage.Interface, suite.CallsValidation)) kubeTest {
	return func(ctx context.Context, t *testing.T, s *kubeStore) {
		run(ctx, t, s, func(t *testing.T, _, objects uint64) { require.Equal(t, objects, s.base.GetReadsAndReset()) })
	}
}

// List and ConsistentList are left out: they add one to a revision to find the next.
var kubeTests = map[string]kubeTest{
	"CreateWithTTL":                              plain(suite.RunTestCreateWithTTL),
	"CreateWithKeyExist":                         plain(suite.RunTestCreateWithKeyExist),
	"Get":                                        plain(suite.RunTestGet),
	"UnconditionalDelete":                        plain(suite.RunTestUnconditionalDelete),
	"ConditionalDelete":                          plain(suite.RunTestConditionalDelete),
	"DeleteWithSuggestion":                       plain(suite.RunTestDeleteWithSuggestion),
	"DeleteWithSuggestionAndConflict":            plain(suite.RunTestDeleteWithSuggestionAndConflict),
	"DeleteWithConflict":                         plain(suite.RunTestDeleteWithConflict),
	"DeleteWithSuggestionOfDeletedObject":        plain(suite.RunTestDeleteWithSuggestionOfDeletedObject),
	"ValidateDeletionWithSuggestion":             plain(suite.RunTestValidateDeletionWithSuggestion),
	"ValidateDeletionWithOnlySuggestionValid":    plain(suite.RunTestValidateDeletionWithOnlySuggestionValid),
	"PreconditionalDeleteWithSuggestion":         plain(suite.RunTestPreconditionalDeleteWithSuggestion),
	"PreconditionalDeleteWithOnlySuggestionPass": plain(suite.RunTestPreconditionalDeleteWithOnlySuggestionPass),
	"GetListRecursivePrefix":                     plain(suite.RunTestGetListRecursivePrefix),
	"GuaranteedUpdateWithTTL":                    plain(suite.RunTestGuaranteedUpdateWithTTL),
	"GuaranteedUpdateWithConflict":               plain(suite.RunTestGuaranteedUpdateWithConflict),
	"GuaranteedUpdateWithSuggestionAndConflict":  plain(suite.RunTestGuaranteedUpdateWithSuggestionAndConflict),
	"ListPaging":                                 plain(suite.RunTestListPaging),
	"NamespaceScopedList":                        plain(suite.RunTestNamespaceScopedList),
	"KeySchema":                                  plain(suite.RunTestKeySchema),
	"Watch":                                      plain(suite.RunTestWatch),
	"DeleteTriggerWatch":                         plain(suite.RunTestDeleteTriggerWatch),
	"WatchFromNonZero":                           plain(suite.RunTestWatchFromNonZero),
	"DelayedWatchDelivery":                       plain(suite.RunTestDelayedWatchDelivery),
	"WatchContextCancel":                         plain(suite.RunTestWatchContextCancel),
	"WatcherTimeout":                             plain(suite.RunTestWatcherTimeout),
	"WatchDeleteEventObjectHaveLatestRV":         plain(suite.RunTestWatchDeleteEventObjectHaveLatestRV),
	"WatchInitializationSignal":                  plain(suite.RunTestWatchInitializationSignal),
	"ClusterScopedWatch":                         plain(suite.RunTestClusterScopedWatch),
	"NamespaceScopedWatch":                       plain(suite.RunTestNamespaceScopedWatch),
	"SendInitialEventsBackwardCompatibility":     plain(suite.RunSendInitialEventsBackwardCompatibility),
	"WatchSemantics":                             plain(suite.RunWatchSemantics),
	"WatchSemanticInitialEventsExtended":         plain(suite.RunWatchSemanticInitialEventsExtended),
	"WatchListMatchSingle":                       plain(suite.RunWatchListMatchSingle),
	"ListResourceVersionMatch":                   transforming(suite.RunTestListResourceVersionMatch),
	"GuaranteedUpdateChecksStoredData":           transforming(suite.RunTestGuaranteedUpdateChecksStoredData),
	"TransformationFailure":                      transforming(suite.RunTestTransformationFailure),
	"WatchError":                                 transforming(suite.RunTestWatchError),
	"WatchErrorIsBlockingFurtherEvents":          transforming(suite.RunWatchErrorIsBlockingFurtherEvents),
	"ListContinuation":                           paging(suite.RunTestListContinuation),
	"ListPaginationRareObject":                   paging(suite.RunTestListPaginationRareObject),
	"ListContinuationWithFilter":                 paging(suite.RunTestListContinuationWithFilter),
	"Create":                                     func(ctx context.Context, t *testing.T, s *kubeStore) { suite.RunTestCreate(ctx, t, s, s.stored) },
	"GuaranteedUpdate": func(ctx context.Context, t *testing.T, s *kubeStore) {
		suite.RunTestGuaranteedUpdate(ctx, t, s, s.stored)
	},
	"GetListNonRecursive": func(ctx context.Context, t *testing.T, s *kubeStore) {
		suite.RunTestGetListNonRecursive(ctx, t, s.increase, s)
	},
	"ListInconsistentContinuation": func(ctx context.Context, t *testing.T, s *kubeStore) {
		suite.RunTestListInconsistentContinuation(ctx, t, s, s.compact)
	},
	"WatchFromZero": func(ctx context.Context, t *testing.T, s *kubeStore) {
		suite.RunTestWatchFromZero(ctx, t, s, s.compact)
	},
	"WatchDispatchBookmarkEvents": func(ctx context.Context, t *testing.T, s *kubeStore) {
		suite.RunTestWatchDispatchBookmarkEvents(ctx, t, s, false)
	},
	"Stats": func(ctx context.Context, t *testing.T, s *kubeStore) {
		suite.RunTestStats(ctx, t, s, s.codec, s, false)
	},
	"CompactRevision": func(ctx context.Context, t *testing.T, s *kubeStore) {
		suite.RunTestCompactRevision(ctx, t, s, s.increase, s.compact)
	},
	"ProgressNotify": func(ctx context.Context, t *testing.T, s *kubeStore) {
		suite.RunOptionalTestProgressNotify(ctx, t, s, s.increase)
	},
}

func TestKubernetesStorageSuite(t *testing.T) {
	for name, run := range kubeTests {
		t.Run(name, func(t *testing.T) {
			run(t.Context(), t, newKubeStore(t))
		})
	}
}
