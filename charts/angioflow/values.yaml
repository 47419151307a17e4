# Objects are named after the release: angioflow gives workflowtemplate/angioflow-retrain, and ward
# gives ward-angioflow-retrain. This replaces the part before the last word.
fullnameOverride: ""

images:
  # Images are <registry>/angioflow-<name>:<tag>, as `make images` names them.
  registry: localhost
  # By default the chart's appVersion.
  tag: ""
  # By name, such as {trainer: "sha256:..."}. A digest beats the tag.
  digests: {}
  pullPolicy: IfNotPresent
  pullSecrets: []

# The chart makes no Secret. Both may be the same one.
secrets:
  # Holds AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Leave it empty for a workload identity.
  s3: angioflow
  # Holds `key`, at least 32 characters, from which ids are made. Back it up, and never change it.
  idKey: angioflow

serviceAccount:
  # For a workload identity, such as {eks.amazonaws.com/role-arn: "arn:aws:iam::..."}.
  annotations: {}

s3:
  # Such as https://s3.example.org. Leave it empty for the bundled server.
  endpoint: ""
  # By default it is read from the endpoint's name, or asked of the bucket.
  region: ""
  bucket: angioflow
  # A ConfigMap whose ca.crt holds the endpoint's private CA.
  caConfigMap: ""
  # Each is a prefix in the bucket, or s3://other-bucket/prefix. None may lie within another.
  workspace: workspace
  inbox: inbox
  scans: scans
  lsaTraining: lsa-training
  lsaScans: lsa-scans
  private: private
  # One server on one volume, without TLS: for trials.
  bundled:
    enabled: false
    image: pgsty/silo:RELEASE.2026-11-12T00-00-00Z
    size: 100Gi
    storageClassName: ""
    resources:
      requests: {cpu: 100m, memory: 256Mi}
      limits: {memory: 2Gi}

# The same YAML as `angioflow --settings` takes.
settings: {}
# In its place for lsa-run and lsa-segment, such as {lsa: {methods: [connected, oof]}}.
lsaSettings: {}
# An upload that changed more recently than this is left for the next run.
settleMinutes: 10
# Pods at once, for each run.
parallelism: 10
# The fewest uploads that a pod is given. Raise it for studies that take less time than a pod's start.
leastUploads: 4
# When Argo deletes a run's pods, and with them their scratch volumes and logs. Failed pods stay
# for the week that the run is kept.
podGC: {strategy: OnPodSuccess, deleteDelayDuration: 12h}

retrain:
  enabled: true
  schedule: "0 2 * * *"
  timezone: UTC
  # The longest gap in the schedule, for the alert on a missed run.
  everyHours: 24
  # Training studies that must be new, relabelled or gone.
  minChanged: 5
  # With a GPU, each retraining trains ResEnc L for this long, from the promoted model if that is one.
  # The `train` workflow runs its full training: about 35 hours, by nnU-Net's authors' figure.
  gpuMinutes: 480

# `angioflow verify` reads every current file of the workspace, so it moves as many bytes.
verify: {enabled: false, schedule: "0 12 * * 6"}
# `angioflow prune` removes what killed pods left, replaced intermediates, and old runs' details.
prune: {enabled: false, schedule: "0 12 * * 0"}

gpu:
  # With false, training and prediction use CPUs.
  enabled: true
  resource: nvidia.com/gpu
  # Replaces the default, which is {nvidia.com/gpu.present: "true"}. Give {} for any node.
  nodeSelector: null
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists}
  runtimeClassName: ""
  # It counts against the pod's memory limit.
  sharedMemory: 8Gi
  # A run is stopped once a GPU pod has waited this long to start.
  waitHours: 6
  waitCheckSchedule: "*/15 * * * *"

# With a storageClassName, each pod gets a volume of this size; without, a folder on its node.
scratch:
  # Twice the largest upload.
  study: {size: 50Gi, storageClassName: ""}
  # The trainer's cache takes up to settings.training.cache_gb, 100 GB by default, and never more
  # than half of this.
  cohort: {size: 200Gi, storageClassName: ""}

# Laid over the defaults: `all` first, then a step's own, such as {trainer: {limits: {memory: 64Gi}}}.
resources: {}
# For every pod but those with a GPU.
nodeSelector: {}
tolerations: []
# For every pod.
affinity: {}
priorityClassName: ""
podAnnotations: {}
podLabels: {}
# For every pod that reaches the bucket.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

monitoring:
  # A ServiceMonitor and a PrometheusRule, which need the Prometheus operator.
  operator: false
  # On those two, for the selectors of your Prometheus.
  labels: {}
  # On the dashboards' ConfigMap, for Grafana's sidecar.
  dashboardLabels:
    grafana_dashboard: "1"
  refreshSeconds: 60
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 1Gi}

# The review app, behind your own sign-in proxy; see docs/review-app.md.
review:
  enabled: false
  proxy:
    # Where people reach the proxy, such as https://review.example.org.
    url: ""
    # NetworkPolicy peers that select the proxy's pods. No other pod can reach the app.
    peers: []
    # Holds `proxySecret`, at least 32 characters, which the proxy sends as X-Angioflow-Secret.
    secret: angioflow
    # The proxy sets this header to the name of the person who signed in.
    authorHeader: X-Forwarded-User
  # One for each person who reviews at the same time. Each takes 6 GB of scratch space.
  openStudies: 4
  scratchSize: 40Gi
  resources:
    requests: {cpu: "1", memory: 3Gi}
    limits: {memory: 8Gi}

networkPolicy:
  enabled: true
  # Adds a CiliumNetworkPolicy for the API server. By default it does where Cilium is installed.
  cilium: null
  # Narrow both to your own addresses.
  apiServer: {cidrs: [0.0.0.0/0], ports: [443, 6443]}
  # The port is the endpoint's. For a server inside the cluster, add its pods as `peers`.
  s3: {cidrs: [0.0.0.0/0], peers: []}
  # NetworkPolicy peers that may scrape the monitor.
  scrapers:
    - namespaceSelector: {}
  # Peers that may reach the bundled server, beside angioflow's own pods.
  uploaders: []
