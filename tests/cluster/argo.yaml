# An Argo controller and server for one namespace. $IMAGE and $NAMESPACE are filled in.
apiVersion: v1
kind: ConfigMap
metadata: {name: workflow-controller-configmap}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: argo}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: argo}
rules:
  - apiGroups: ["", argoproj.io, policy]
    resources: ["*"]
    verbs: ["*"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: argo}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: argo}
subjects:
  - {kind: ServiceAccount, name: argo, namespace: $NAMESPACE}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: workflow-controller}
spec:
  selector:
    matchLabels: {app: workflow-controller}
  template:
    metadata:
      labels: {app: workflow-controller}
    spec:
      serviceAccountName: argo
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: $IMAGE
          command: [workflow-controller, --namespaced, --executor-image=$IMAGE]
          env:
            - {name: LEADER_ELECTION_DISABLE, value: "true"}
            - {name: DEFAULT_REQUEUE_TIME, value: 1s}
            # By default a young pod that is deleted is made again, and no retry rule is asked.
            - {name: RECENTLY_STARTED_POD_DURATION, value: 1s}
            - {name: RECENTLY_DELETED_POD_DURATION, value: 5s}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: argo-server}
spec:
  selector:
    matchLabels: {app: argo-server}
  template:
    metadata:
      labels: {app: argo-server}
    spec:
      serviceAccountName: argo
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: $IMAGE
          command: [argo, server, --namespaced, --auth-mode=client, --secure=false]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata: {name: argo-server}
spec:
  selector: {app: argo-server}
  ports: [{port: 2746}]
