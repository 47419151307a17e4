# Written by `angioflow workflows`. Change the Python, then run `make generate`.
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata:
  name: angioflow-steps
spec:
  templates:
  - container:
      args:
      - plan
      - --settle-minutes={{inputs.parameters.settle-minutes}}
      - --output=/tmp/result
      command:
      - with-kernels
      - angioflow
      - pod
      env:
      - name: ANGIOFLOW_PIPELINE
        value: '{{inputs.parameters.pipeline}}'
      - name: ANGIOFLOW_SETTINGS
        value: '{{inputs.parameters.settings}}'
      - name: ANGIOFLOW_UPLOAD
        value: '{{inputs.parameters.upload}}'
      - name: ANGIOFLOW_RUN
        value: '{{workflow.creationTimestamp.Y}}{{workflow.creationTimestamp.m}}{{workflow.creationTimestamp.d}}T{{workflow.creationTimestamp.H}}{{workflow.creationTimestamp.M}}{{workflow.creationTimestamp.S}}-{{workflow.uid}}'
      - name: ANGIOFLOW_HOME
        value: /etc/angioflow
      - name: AWS_ACCESS_KEY_ID
        valueFrom:
          secretKeyRef:
            key: AWS_ACCESS_KEY_ID
            name: angioflow
      - name: AWS_SECRET_ACCESS_KEY
        valueFrom:
          secretKeyRef:
            key: AWS_SECRET_ACCESS_KEY
            name: angioflow
      envFrom:
      - configMapRef:
          name: angioflow
      image: localhost/angioflow-tools:0.1.0
      resources:
        limits:
          memory: 2Gi
        requests:
          cpu: 250m
          memory: 256Mi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /tmp
        name: scratch
      - mountPath: /etc/angioflow
        name: key
    inputs:
      parameters:
      - name: pipeline
      - name: settings
      - name: upload
      - name: settle-minutes
    metadata:
      labels:
        angioflow/image: tools
        angioflow/scratch: study
    name: plan
    outputs:
      parameters:
      - name: result
        valueFrom:
          path: /tmp/result
    retryStrategy:
      backoff:
        cap: 10m
        duration: 10s
        factor: 2
      expression: lastRetry.status == "Error" || lastRetry.exitCode not in ["1", "2"]
      limit: 6
      retryPolicy: Always
    volumes:
    - emptyDir: {}
      name: scratch
    - name: key
      secret:
        items:
        - key: key
          path: key
        secretName: angioflow
  - container:
      args:
      - step
      - ingest
      - --batch={{inputs.parameters.batch}}
      command:
      - with-kernels
      - angioflow
      - pod
      env:
      - name: ANGIOFLOW_PIPELINE
        value: '{{inputs.parameters.pipeline}}'
      - name: ANGIOFLOW_RUN
        value: '{{workflow.creationTimestamp.Y}}{{workflow.creationTimestamp.m}}{{workflow.creationTimestamp.d}}T{{workflow.creationTimestamp.H}}{{workflow.creationTimestamp.M}}{{workflow.creationTimestamp.S}}-{{workflow.uid}}'
      - name: ANGIOFLOW_HOME
        value: /etc/angioflow
      - name: AWS_ACCESS_KEY_ID
        valueFrom:
          secretKeyRef:
            key: AWS_ACCESS_KEY_ID
            name: angioflow
      - name: AWS_SECRET_ACCESS_KEY
        valueFrom:
          secretKeyRef:
            key: AWS_SECRET_ACCESS_KEY
            name: angioflow
      envFrom:
      - configMapRef:
          name: angioflow
      image: localhost/angioflow-tools:0.1.0
      resources:
        limits:
          memory: 3Gi
        requests:
          cpu: '1'
          memory: 1Gi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /tmp
        name: scratch
      - mountPath: /etc/angioflow
        name: key
    inputs:
      parameters:
      - name: pipeline
      - name: batch
    metadata:
      labels:
        angioflow/image: tools
        angioflow/scratch: study
    name: ingest
    retryStrategy:
      backoff:
        cap: 10m
        duration: 10s
        factor: 2
      expression: lastRetry.status == "Error" || lastRetry.exitCode not in ["1", "2"]
      limit: 6
      retryPolicy: Always
    volumes:
    - emptyDir: {}
      name: scratch
    - name: key
      secret:
        items:
        - key: key
          path: key
        secretName: angioflow
  - container:
      args:
      - step
      - registration
      - --batch={{inputs.parameters.batch}}
      command:
      - with-kernels
      - angioflow
      - pod
      env:
      - name: ANGIOFLOW_PIPELINE
        value: '{{inputs.parameters.pipeline}}'
      - name: ANGIOFLOW_RUN
        value: '{{workflow.creationTimestamp.Y}}{{workflow.creationTimestamp.m}}{{workflow.creationTimestamp.d}}T{{workflow.creationTimestamp.H}}{{workflow.creationTimestamp.M}}{{workflow.creationTimestamp.S}}-{{workflow.uid}}'
      - name: AWS_ACCESS_KEY_ID
        valueFrom:
          secretKeyRef:
            key: AWS_ACCESS_KEY_ID
            name: angioflow
      - name: AWS_SECRET_ACCESS_KEY
        valueFrom:
          secretKeyRef:
            key: AWS_SECRET_ACCESS_KEY
            name: angioflow
      envFrom:
      - configMapRef:
          name: angioflow
      image: localhost/angioflow-registration:0.1.0
      resources:
        limits:
          memory: 6Gi
        requests:
          cpu: '1'
          memory: 1536Mi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /tmp
        name: scratch
    inputs:
      parameters:
      - name: pipeline
      - name: batch
    metadata:
      labels:
        angioflow/image: registration
        angioflow/scratch: study
    name: registration
    retryStrategy:
      backoff:
        cap: 10m
        duration: 10s
        factor: 2
      expression: lastRetry.status == "Error" || lastRetry.exitCode not in ["1", "2"]
      limit: 6
      retryPolicy: Always
    volumes:
    - emptyDir: {}
      name: scratch
  - container:
      args:
      - step
      - separation
      - --batch={{inputs.parameters.batch}}
      command:
      - with-kernels
      - angioflow
      - pod
      env:
      - name: ANGIOFLOW_PIPELINE
        value: '{{inputs.parameters.pipeline}}'
      - name: ANGIOFLOW_RUN
        value: '{{workflow.creationTimestamp.Y}}{{workflow.creationTimestamp.m}}{{workflow.creationTimestamp.d}}T{{workflow.creationTimestamp.H}}{{workflow.creationTimestamp.M}}{{workflow.creationTimestamp.S}}-{{workflow.uid}}'
      - name: AWS_ACCESS_KEY_ID
        valueFrom:
          secretKeyRef:
            key: AWS_ACCESS_KEY_ID
            name: angioflow
      - name: AWS_SECRET_ACCESS_KEY
        valueFrom:
          secretKeyRef:
            key: AWS_SECRET_ACCESS_KEY
            name: angioflow
      envFrom:
      - configMapRef:
          name: angioflow
      image: localhost/angioflow-separation:0.1.0
      resources:
        limits:
          memory: 8Gi
        requests:
          cpu: '1'
          memory: 3Gi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /tmp
        name: scratch
    inputs:
      parameters:
      - name: pipeline
      - name: batch
    metadata:
      labels:
        angioflow/image: separation
        angioflow/scratch: study
    name: separation
    retryStrategy:
      backoff:
        cap: 10m
        duration: 10s
        factor: 2
      expression: lastRetry.status == "Error" || lastRetry.exitCode not in ["1", "2"]
      limit: 6
      retryPolicy: Always
    volumes:
    - emptyDir: {}
      name: scratch
  - container:
      args:
      - step
      - tracing
      - --batch={{inputs.parameters.batch}}
      command:
      - with-kernels
      - angioflow
      - pod
      env:
      - name: ANGIOFLOW_PIPELINE
        value: '{{inputs.parameters.pipeline}}'
      - name: ANGIOFLOW_RUN
        value: '{{workflow.creationTimestamp.Y}}{{workflow.creationTimestamp.m}}{{workflow.creationTimestamp.d}}T{{workflow.creationTimestamp.H}}{{workflow.creationTimestamp.M}}{{workflow.creationTimestamp.S}}-{{workflow.uid}}'
      - name: AWS_ACCESS_KEY_ID
        valueFrom:
          secretKeyRef:
            key: AWS_ACCESS_KEY_ID
            name: angioflow
      - name: AWS_SECRET_ACCESS_KEY
        valueFrom:
          secretKeyRef:
            key: AWS_SECRET_ACCESS_KEY
            name: angioflow
      envFrom:
      - configMapRef:
          name: angioflow
      image: localhost/angioflow-tracing:0.1.0
      resources:
        limits:
          memory: 6Gi
        requests:
          cpu: '1'
          memory: 1536Mi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /tmp
        name: scratch
    inputs:
      parameters:
      - name: pipeline
      - name: batch
    metadata:
      labels:
        angioflow/image: tracing
        angioflow/scratch: study
    name: tracing
    retryStrategy:
      backoff:
        cap: 10m
        duration: 10s
        factor: 2
      expression: lastRetry.status == "Error" || lastRetry.exitCode not in ["1", "2"]
      limit: 6
      retryPolicy: Always
    volumes:
    - emptyDir: {}
      name: scratch
  - container:
      args:
      - step
      - anatomy
      - --batch={{inputs.parameters.batch}}
      command:
      - with-kernels
      - angioflow
      - pod
      env:
      - name: ANGIOFLOW_PIPELINE
        value: '{{inputs.parameters.pipeline}}'
      - name: ANGIOFLOW_RUN
        value: '{{workflow.creationTimestamp.Y}}{{workflow.creationTimestamp.m}}{{workflow.creationTimestamp.d}}T{{workflow.creationTimestamp.H}}{{workflow.creationTimestamp.M}}{{workflow.creationTimestamp.S}}-{{workflow.uid}}'
      - name: AWS_ACCESS_KEY_ID
        valueFrom:
          secretKeyRef:
            key: AWS_ACCESS_KEY_ID
            name: angioflow
      - name: AWS_SECRET_ACCESS_KEY
        valueFrom:
          secretKeyRef:
            key: AWS_SECRET_ACCESS_KEY
            name: angioflow
      envFrom:
      - configMapRef:
          name: angioflow
      image: localhost/angioflow-tracing:0.1.0
      resources:
        limits:
          memory: 4Gi
        requests:
          cpu: '1'
          memory: 1536Mi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /tmp
        name: scratch
    inputs:
      parameters:
      - name: pipeline
      - name: batch
    metadata:
      labels:
        angioflow/image: tracing
        angioflow/scratch: study
    name: anatomy
    retryStrategy:
      backoff:
        cap: 10m
        duration: 10s
        factor: 2
      expression: lastRetry.status == "Error" || lastRetry.exitCode not in ["1", "2"]
      limit: 6
      retryPolicy: Always
    volumes:
    - emptyDir: {}
      name: scratch
  - container:
      args:
      - step
      - quality
      - --batch={{inputs.parameters.batch}}
      command:
      - with-kernels
      - angioflow
      - pod
      env:
      - name: ANGIOFLOW_PIPELINE
        value: '{{inputs.parameters.pipeline}}'
      - name: ANGIOFLOW_RUN
        value: '{{workflow.creationTimestamp.Y}}{{workflow.creationTimestamp.m}}{{workflow.creationTimestamp.d}}T{{workflow.creationTimestamp.H}}{{workflow.creationTimestamp.M}}{{workflow.creationTimestamp.S}}-{{workflow.uid}}'
      - name: AWS_ACCESS_KEY_ID
        valueFrom:
          secretKeyRef:
            key: AWS_ACCESS_KEY_ID
            name: angioflow
      - name: AWS_SECRET_ACCESS_KEY
        valueFrom:
          secretKeyRef:
            key: AWS_SECRET_ACCESS_KEY
            name: angioflow
      envFrom:
      - configMapRef:
          name: angioflow
      image: localhost/angioflow-tools:0.1.0
      resources:
        limits:
          memory: 3Gi
        requests:
          cpu: '1'
          memory: 1Gi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /tmp
        name: scratch
    inputs:
      parameters:
      - name: pipeline
      - name: batch
    metadata:
      labels:
        angioflow/image: tools
        angioflow/scratch: study
    name: quality
    retryStrategy:
      backoff:
        cap: 10m
        duration: 10s
        factor: 2
      expression: lastRetry.status == "Error" || lastRetry.exitCode not in ["1", "2"]
      limit: 6
      retryPolicy: Always
    volumes:
    - emptyDir: {}
      name: scratch
  - container:
      args:
      - step
      - segmenter
      - --batch={{inputs.parameters.batch}}
      command:
      - with-kernels
      - angioflow
      - pod
      env:
      - name: ANGIOFLOW_PIPELINE
        value: '{{inputs.parameters.pipeline}}'
      - name: ANGIOFLOW_RUN
        value: '{{workflow.creationTimestamp.Y}}{{workflow.creationTimestamp.m}}{{workflow.creationTimestamp.d}}T{{workflow.creationTimestamp.H}}{{workflow.creationTimestamp.M}}{{workflow.creationTimestamp.S}}-{{workflow.uid}}'
      - name: ANGIOFLOW_DEVICE
        value: cuda
      - name: AWS_ACCESS_KEY_ID
        valueFrom:
          secretKeyRef:
            key: AWS_ACCESS_KEY_ID
            name: angioflow
      - name: AWS_SECRET_ACCESS_KEY
        valueFrom:
          secretKeyRef:
            key: AWS_SECRET_ACCESS_KEY
            name: angioflow
      envFrom:
      - configMapRef:
          name: angioflow
      image: localhost/angioflow-trainer:0.1.0
      resources:
        limits:
          memory: 16Gi
          nvidia.com/gpu: '1'
        requests:
          cpu: '1'
          memory: 6Gi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /tmp
        name: scratch
      - mountPath: /dev/shm
        name: shm
    inputs:
      parameters:
      - name: pipeline
      - name: batch
    metadata:
      labels:
        angioflow/image: trainer
        angioflow/scratch: study
        angioflow/gpu: 'true'
    name: segmenter
    nodeSelector:
      nvidia.com/gpu.present: 'true'
    podSpecPatch: '{"terminationGracePeriodSeconds": 120}'
    retryStrategy:
      backoff:
        cap: 10m
        duration: 10s
        factor: 2
      expression: lastRetry.status == "Error" || lastRetry.exitCode not in ["1", "2"]
      limit: 20
      retryPolicy: Always
    tolerations:
    - key: nvidia.com/gpu
      operator: Exists
    volumes:
    - emptyDir: {}
      name: scratch
    - emptyDir:
        medium: Memory
        sizeLimit: 8Gi
      name: shm
  - container:
      args:
      - step
      - lsa_crop
      - --batch={{inputs.parameters.batch}}
      command:
      - with-kernels
      - angioflow
      - pod
      env:
      - name: ANGIOFLOW_PIPELINE
        value: '{{inputs.parameters.pipeline}}'
      - name: ANGIOFLOW_RUN
        value: '{{workflow.creationTimestamp.Y}}{{workflow.creationTimestamp.m}}{{workflow.creationTimestamp.d}}T{{workflow.creationTimestamp.H}}{{workflow.creationTimestamp.M}}{{workflow.creationTimestamp.S}}-{{workflow.uid}}'
      - name: AWS_ACCESS_KEY_ID
        valueFrom:
          secretKeyRef:
            key: AWS_ACCESS_KEY_ID
            name: angioflow
      - name: AWS_SECRET_ACCESS_KEY
        valueFrom:
          secretKeyRef:
            key: AWS_SECRET_ACCESS_KEY
            name: angioflow
      envFrom:
      - configMapRef:
          name: angioflow
      image: localhost/angioflow-black-blood:0.1.0
      resources:
        limits:
          memory: 4Gi
        requests:
          cpu: '1'
          memory: 1Gi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /tmp
        name: scratch
    inputs:
      parameters:
      - name: pipeline
      - name: batch
    metadata:
      labels:
        angioflow/image: black-blood
        angioflow/scratch: study
    name: lsa-crop
    retryStrategy:
      backoff:
        cap: 10m
        duration: 10s
        factor: 2
      expression: lastRetry.status == "Error" || lastRetry.exitCode not in ["1", "2"]
      limit: 6
      retryPolicy: Always
    volumes:
    - emptyDir: {}
      name: scratch
  - container:
      args:
      - step
      - lsa_measurement
      - --batch={{inputs.parameters.batch}}
      command:
      - with-kernels
      - angioflow
      - pod
      env:
      - name: ANGIOFLOW_PIPELINE
        value: '{{inputs.parameters.pipeline}}'
      - name: ANGIOFLOW_RUN
        value: '{{workflow.creationTimestamp.Y}}{{workflow.creationTimestamp.m}}{{workflow.creationTimestamp.d}}T{{workflow.creationTimestamp.H}}{{workflow.creationTimestamp.M}}{{workflow.creationTimestamp.S}}-{{workflow.uid}}'
      - name: AWS_ACCESS_KEY_ID
        valueFrom:
          secretKeyRef:
            key: AWS_ACCESS_KEY_ID
            name: angioflow
      - name: AWS_SECRET_ACCESS_KEY
        valueFrom:
          secretKeyRef:
            key: AWS_SECRET_ACCESS_KEY
            name: angioflow
      envFrom:
      - configMapRef:
          name: angioflow
      image: localhost/angioflow-black-blood:0.1.0
      resources:
        limits:
          memory: 4Gi
        requests:
          cpu: '1'
          memory: 1Gi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /tmp
        name: scratch
    inputs:
      parameters:
      - name: pipeline
      - name: batch
    metadata:
      labels:
        angioflow/image: black-blood
        angioflow/scratch: study
    name: lsa-measurement
    retryStrategy:
      backoff:
        cap: 10m
        duration: 10s
        factor: 2
      expression: lastRetry.status == "Error" || lastRetry.exitCode not in ["1", "2"]
      limit: 6
      retryPolicy: Always
    volumes:
    - emptyDir: {}
      name: scratch
  - container:
      args:
      - step
      - lsa_channels
      - --batch={{inputs.parameters.batch}}
      command:
      - with-kernels
      - angioflow
      - pod
      env:
      - name: ANGIOFLOW_PIPELINE
        value: '{{inputs.parameters.pipeline}}'
      - name: ANGIOFLOW_RUN
        value: '{{workflow.creationTimestamp.Y}}{{workflow.creationTimestamp.m}}{{workflow.creationTimestamp.d}}T{{workflow.creationTimestamp.H}}{{workflow.creationTimestamp.M}}{{workflow.creationTimestamp.S}}-{{workflow.uid}}'
      - name: AWS_ACCESS_KEY_ID
        valueFrom:
          secretKeyRef:
            key: AWS_ACCESS_KEY_ID
            name: angioflow
      - name: AWS_SECRET_ACCESS_KEY
        valueFrom:
          secretKeyRef:
            key: AWS_SECRET_ACCESS_KEY
            name: angioflow
      envFrom:
      - configMapRef:
          name: angioflow
      image: localhost/angioflow-black-blood:0.1.0
      resources:
        limits:
          memory: 3Gi
        requests:
          cpu: '1'
          memory: 512Mi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /tmp
        name: scratch
    inputs:
      parameters:
      - name: pipeline
      - name: batch
    metadata:
      labels:
        angioflow/image: black-blood
        angioflow/scratch: study
    name: lsa-channels
    retryStrategy:
      backoff:
        cap: 10m
        duration: 10s
        factor: 2
      expression: lastRetry.status == "Error" || lastRetry.exitCode not in ["1", "2"]
      limit: 6
      retryPolicy: Always
    volumes:
    - emptyDir: {}
      name: scratch
  - container:
      args:
      - step
      - lsa_odds
      - --batch={{inputs.parameters.batch}}
      command:
      - with-kernels
      - angioflow
      - pod
      env:
      - name: ANGIOFLOW_PIPELINE
        value: '{{inputs.parameters.pipeline}}'
      - name: ANGIOFLOW_RUN
        value: '{{workflow.creationTimestamp.Y}}{{workflow.creationTimestamp.m}}{{workflow.creationTimestamp.d}}T{{workflow.creationTimestamp.H}}{{workflow.creationTimestamp.M}}{{workflow.creationTimestamp.S}}-{{workflow.uid}}'
      - name: AWS_ACCESS_KEY_ID
        valueFrom:
          secretKeyRef:
            key: AWS_ACCESS_KEY_ID
            name: angioflow
      - name: AWS_SECRET_ACCESS_KEY
        valueFrom:
          secretKeyRef:
            key: AWS_SECRET_ACCESS_KEY
            name: angioflow
      envFrom:
      - configMapRef:
          name: angioflow
      image: localhost/angioflow-trainer:0.1.0
      resources:
        limits:
          memory: 8Gi
        requests:
          cpu: '1'
          memory: 2Gi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /tmp
        name: scratch
    inputs:
      parameters:
      - name: pipeline
      - name: batch
    metadata:
      labels:
        angioflow/image: trainer
        angioflow/scratch: study
    name: lsa-odds
    retryStrategy:
      backoff:
        cap: 10m
        duration: 10s
        factor: 2
      expression: lastRetry.status == "Error" || lastRetry.exitCode not in ["1", "2"]
      limit: 6
      retryPolicy: Always
    volumes:
    - emptyDir: {}
      name: scratch
  - container:
      args:
      - decide
      - --min-changed={{inputs.parameters.min-changed}}
      - --output=/tmp/result
      command:
      - with-kernels
      - angioflow
      - pod
      env:
      - name: ANGIOFLOW_PIPELINE
        value: '{{inputs.parameters.pipeline}}'
      - name: ANGIOFLOW_RUN
        value: '{{workflow.creationTimestamp.Y}}{{workflow.creationTimestamp.m}}{{workflow.creationTimestamp.d}}T{{workflow.creationTimestamp.H}}{{workflow.creationTimestamp.M}}{{workflow.creationTimestamp.S}}-{{workflow.uid}}'
      - name: AWS_ACCESS_KEY_ID
        valueFrom:
          secretKeyRef:
            key: AWS_ACCESS_KEY_ID
            name: angioflow
      - name: AWS_SECRET_ACCESS_KEY
        valueFrom:
          secretKeyRef:
            key: AWS_SECRET_ACCESS_KEY
            name: angioflow
      envFrom:
      - configMapRef:
          name: angioflow
      image: localhost/angioflow-tools:0.1.0
      resources:
        limits:
          memory: 4Gi
        requests:
          cpu: 250m
          memory: 256Mi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /tmp
        name: scratch
    inputs:
      parameters:
      - name: pipeline
      - name: min-changed
    metadata:
      labels:
        angioflow/image: tools
        angioflow/scratch: study
    name: decide
    outputs:
      parameters:
      - name: result
        valueFrom:
          path: /tmp/result
    retryStrategy:
      backoff:
        cap: 10m
        duration: 10s
        factor: 2
      expression: lastRetry.status == "Error" || lastRetry.exitCode not in ["1", "2"]
      limit: 6
      retryPolicy: Always
    volumes:
    - emptyDir: {}
      name: scratch
  - container:
      args:
      - jobs
      - --name={{inputs.parameters.name}}
      - --batch={{inputs.parameters.batch}}
      - --output=/tmp/result
      command:
      - with-kernels
      - angioflow
      - pod
      env:
      - name: ANGIOFLOW_PIPELINE
        value: '{{inputs.parameters.pipeline}}'
      - name: ANGIOFLOW_RUN
        value: '{{workflow.creationTimestamp.Y}}{{workflow.creationTimestamp.m}}{{workflow.creationTimestamp.d}}T{{workflow.creationTimestamp.H}}{{workflow.creationTimestamp.M}}{{workflow.creationTimestamp.S}}-{{workflow.uid}}'
      - name: AWS_ACCESS_KEY_ID
        valueFrom:
          secretKeyRef:
            key: AWS_ACCESS_KEY_ID
            name: angioflow
      - name: AWS_SECRET_ACCESS_KEY
        valueFrom:
          secretKeyRef:
            key: AWS_SECRET_ACCESS_KEY
            name: angioflow
      envFrom:
      - configMapRef:
          name: angioflow
      image: localhost/angioflow-tools:0.1.0
      resources:
        limits:
          memory: 4Gi
        requests:
          cpu: 250m
          memory: 256Mi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /tmp
        name: scratch
    inputs:
      parameters:
      - name: pipeline
      - name: name
      - name: batch
    metadata:
      labels:
        angioflow/image: tools
        angioflow/scratch: study
    name: divide
    outputs:
      parameters:
      - name: result
        valueFrom:
          path: /tmp/result
    retryStrategy:
      backoff:
        cap: 10m
        duration: 10s
        factor: 2
      expression: lastRetry.status == "Error" || lastRetry.exitCode not in ["1", "2"]
      limit: 6
      retryPolicy: Always
    volumes:
    - emptyDir: {}
      name: scratch
  - container:
      args:
      - step
      - visits
      command:
      - with-kernels
      - angioflow
      - pod
      env:
      - name: ANGIOFLOW_PIPELINE
        value: '{{inputs.parameters.pipeline}}'
      - name: ANGIOFLOW_RUN
        value: '{{workflow.creationTimestamp.Y}}{{workflow.creationTimestamp.m}}{{workflow.creationTimestamp.d}}T{{workflow.creationTimestamp.H}}{{workflow.creationTimestamp.M}}{{workflow.creationTimestamp.S}}-{{workflow.uid}}'
      - name: AWS_ACCESS_KEY_ID
        valueFrom:
          secretKeyRef:
            key: AWS_ACCESS_KEY_ID
            name: angioflow
      - name: AWS_SECRET_ACCESS_KEY
        valueFrom:
          secretKeyRef:
            key: AWS_SECRET_ACCESS_KEY
            name: angioflow
      envFrom:
      - configMapRef:
          name: angioflow
      image: localhost/angioflow-tools:0.1.0
      resources:
        limits:
          memory: 4Gi
        requests:
          cpu: '1'
          memory: 1Gi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /tmp
        name: scratch
    inputs:
      parameters:
      - name: pipeline
    metadata:
      labels:
        angioflow/image: tools
        angioflow/scratch: cohort
    name: visits
    retryStrategy:
      backoff:
        cap: 10m
        duration: 10s
        factor: 2
      expression: lastRetry.status == "Error" || lastRetry.exitCode not in ["1", "2"]
      limit: 6
      retryPolicy: Always
    volumes:
    - emptyDir: {}
      name: scratch
  - container:
      args:
      - jobs
      - naming
      - --batch={{inputs.parameters.batch}}
      - --output=/tmp/result
      command:
      - with-kernels
      - angioflow
      - pod
      env:
      - name: ANGIOFLOW_PIPELINE
        value: '{{inputs.parameters.pipeline}}'
      - name: ANGIOFLOW_RUN
        value: '{{workflow.creationTimestamp.Y}}{{workflow.creationTimestamp.m}}{{workflow.creationTimestamp.d}}T{{workflow.creationTimestamp.H}}{{workflow.creationTimestamp.M}}{{workflow.creationTimestamp.S}}-{{workflow.uid}}'
      - name: AWS_ACCESS_KEY_ID
        valueFrom:
          secretKeyRef:
            key: AWS_ACCESS_KEY_ID
            name: angioflow
      - name: AWS_SECRET_ACCESS_KEY
        valueFrom:
          secretKeyRef:
            key: AWS_SECRET_ACCESS_KEY
            name: angioflow
      envFrom:
      - configMapRef:
          name: angioflow
      image: localhost/angioflow-tracing:0.1.0
      resources:
        limits:
          memory: 4Gi
        requests:
          cpu: '1'
          memory: 1536Mi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /tmp
        name: scratch
    inputs:
      parameters:
      - name: pipeline
      - name: batch
    metadata:
      labels:
        angioflow/image: tracing
        angioflow/scratch: study
    name: naming
    outputs:
      parameters:
      - name: result
        valueFrom:
          path: /tmp/result
    retryStrategy:
      backoff:
        cap: 10m
        duration: 10s
        factor: 2
      expression: lastRetry.status == "Error" || lastRetry.exitCode not in ["1", "2"]
      limit: 6
      retryPolicy: Always
    volumes:
    - emptyDir: {}
      name: scratch
  - container:
      args:
      - jobs
      - cases
      - --batch={{inputs.parameters.batch}}
      - --output=/tmp/result
      command:
      - with-kernels
      - angioflow
      - pod
      env:
      - name: ANGIOFLOW_PIPELINE
        value: '{{inputs.parameters.pipeline}}'
      - name: ANGIOFLOW_RUN
        value: '{{workflow.creationTimestamp.Y}}{{workflow.creationTimestamp.m}}{{workflow.creationTimestamp.d}}T{{workflow.creationTimestamp.H}}{{workflow.creationTimestamp.M}}{{workflow.creationTimestamp.S}}-{{workflow.uid}}'
      - name: AWS_ACCESS_KEY_ID
        valueFrom:
          secretKeyRef:
            key: AWS_ACCESS_KEY_ID
            name: angioflow
      - name: AWS_SECRET_ACCESS_KEY
        valueFrom:
          secretKeyRef:
            key: AWS_SECRET_ACCESS_KEY
            name: angioflow
      envFrom:
      - configMapRef:
          name: angioflow
      image: localhost/angioflow-dataset-builder:0.1.0
      resources:
        limits:
          memory: 6Gi
        requests:
          cpu: '1'
          memory: 2Gi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /tmp
        name: scratch
    inputs:
      parameters:
      - name: pipeline
      - name: batch
    metadata:
      labels:
        angioflow/image: dataset-builder
        angioflow/scratch: study
    name: cases
    outputs:
      parameters:
      - name: result
        valueFrom:
          path: /tmp/result
    retryStrategy:
      backoff:
        cap: 10m
        duration: 10s
        factor: 2
      expression: lastRetry.status == "Error" || lastRetry.exitCode not in ["1", "2"]
      limit: 6
      retryPolicy: Always
    volumes:
    - emptyDir: {}
      name: scratch
  - container:
      args:
      - step
      - dataset_builder
      command:
      - with-kernels
      - angioflow
      - pod
      env:
      - name: ANGIOFLOW_PIPELINE
        value: '{{inputs.parameters.pipeline}}'
      - name: ANGIOFLOW_RUN
        value: '{{workflow.creationTimestamp.Y}}{{workflow.creationTimestamp.m}}{{workflow.creationTimestamp.d}}T{{workflow.creationTimestamp.H}}{{workflow.creationTimestamp.M}}{{workflow.creationTimestamp.S}}-{{workflow.uid}}'
      - name: AWS_ACCESS_KEY_ID
        valueFrom:
          secretKeyRef:
            key: AWS_ACCESS_KEY_ID
            name: angioflow
      - name: AWS_SECRET_ACCESS_KEY
        valueFrom:
          secretKeyRef:
            key: AWS_SECRET_ACCESS_KEY
            name: angioflow
      envFrom:
      - configMapRef:
          name: angioflow
      image: localhost/angioflow-dataset-builder:0.1.0
      resources:
        limits:
          memory: 6Gi
        requests:
          cpu: '1'
          memory: 2Gi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /tmp
        name: scratch
    inputs:
      parameters:
      - name: pipeline
    metadata:
      labels:
        angioflow/image: dataset-builder
        angioflow/scratch: cohort
    name: dataset-builder
    retryStrategy:
      backoff:
        cap: 10m
        duration: 10s
        factor: 2
      expression: lastRetry.status == "Error" || lastRetry.exitCode not in ["1", "2"]
      limit: 6
      retryPolicy: Always
    volumes:
    - emptyDir: {}
      name: scratch
  - container:
      args:
      - step
      - planning
      command:
      - with-kernels
      - angioflow
      - pod
      env:
      - name: ANGIOFLOW_PIPELINE
        value: '{{inputs.parameters.pipeline}}'
      - name: ANGIOFLOW_RUN
        value: '{{workflow.creationTimestamp.Y}}{{workflow.creationTimestamp.m}}{{workflow.creationTimestamp.d}}T{{workflow.creationTimestamp.H}}{{workflow.creationTimestamp.M}}{{workflow.creationTimestamp.S}}-{{workflow.uid}}'
      - name: AWS_ACCESS_KEY_ID
        valueFrom:
          secretKeyRef:
            key: AWS_ACCESS_KEY_ID
            name: angioflow
      - name: AWS_SECRET_ACCESS_KEY
        valueFrom:
          secretKeyRef:
            key: AWS_SECRET_ACCESS_KEY
            name: angioflow
      envFrom:
      - configMapRef:
          name: angioflow
      image: localhost/angioflow-trainer:0.1.0
      resources:
        limits:
          memory: 8Gi
        requests:
          cpu: '1'
          memory: 2Gi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /tmp
        name: scratch
    inputs:
      parameters:
      - name: pipeline
    metadata:
      labels:
        angioflow/image: trainer
        angioflow/scratch: cohort
    name: planning
    retryStrategy:
      backoff:
        cap: 10m
        duration: 10s
        factor: 2
      expression: lastRetry.status == "Error" || lastRetry.exitCode not in ["1", "2"]
      limit: 6
      retryPolicy: Always
    volumes:
    - emptyDir: {}
      name: scratch
  - container:
      args:
      - jobs
      - preprocessing
      - --batch={{inputs.parameters.batch}}
      - --output=/tmp/result
      command:
      - with-kernels
      - angioflow
      - pod
      env:
      - name: ANGIOFLOW_PIPELINE
        value: '{{inputs.parameters.pipeline}}'
      - name: ANGIOFLOW_RUN
        value: '{{workflow.creationTimestamp.Y}}{{workflow.creationTimestamp.m}}{{workflow.creationTimestamp.d}}T{{workflow.creationTimestamp.H}}{{workflow.creationTimestamp.M}}{{workflow.creationTimestamp.S}}-{{workflow.uid}}'
      - name: AWS_ACCESS_KEY_ID
        valueFrom:
          secretKeyRef:
            key: AWS_ACCESS_KEY_ID
            name: angioflow
      - name: AWS_SECRET_ACCESS_KEY
        valueFrom:
          secretKeyRef:
            key: AWS_SECRET_ACCESS_KEY
            name: angioflow
      envFrom:
      - configMapRef:
          name: angioflow
      image: localhost/angioflow-trainer:0.1.0
      resources:
        limits:
          memory: 16Gi
        requests:
          cpu: '1'
          memory: 4Gi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /tmp
        name: scratch
    inputs:
      parameters:
      - name: pipeline
      - name: batch
    metadata:
      labels:
        angioflow/image: trainer
        angioflow/scratch: study
    name: preprocessing
    outputs:
      parameters:
      - name: result
        valueFrom:
          path: /tmp/result
    retryStrategy:
      backoff:
        cap: 10m
        duration: 10s
        factor: 2
      expression: lastRetry.status == "Error" || lastRetry.exitCode not in ["1", "2"]
      limit: 6
      retryPolicy: Always
    volumes:
    - emptyDir: {}
      name: scratch
  - container:
      args:
      - jobs
      - trainer
      - --batch={{inputs.parameters.batch}}
      - --output=/tmp/result
      command:
      - with-kernels
      - angioflow
      - pod
      env:
      - name: ANGIOFLOW_PIPELINE
        value: '{{inputs.parameters.pipeline}}'
      - name: ANGIOFLOW_RUN
        value: '{{workflow.creationTimestamp.Y}}{{workflow.creationTimestamp.m}}{{workflow.creationTimestamp.d}}T{{workflow.creationTimestamp.H}}{{workflow.creationTimestamp.M}}{{workflow.creationTimestamp.S}}-{{workflow.uid}}'
      - name: ANGIOFLOW_DEVICE
        value: cuda
      - name: AWS_ACCESS_KEY_ID
        valueFrom:
          secretKeyRef:
            key: AWS_ACCESS_KEY_ID
            name: angioflow
      - name: AWS_SECRET_ACCESS_KEY
        valueFrom:
          secretKeyRef:
            key: AWS_SECRET_ACCESS_KEY
            name: angioflow
      envFrom:
      - configMapRef:
          name: angioflow
      image: localhost/angioflow-trainer:0.1.0
      resources:
        limits:
          memory: 32Gi
          nvidia.com/gpu: '1'
        requests:
          cpu: '4'
          memory: 16Gi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /tmp
        name: scratch
      - mountPath: /dev/shm
        name: shm
    inputs:
      parameters:
      - name: pipeline
      - name: batch
    metadata:
      labels:
        angioflow/image: trainer
        angioflow/scratch: cohort
        angioflow/gpu: 'true'
    name: trainer
    nodeSelector:
      nvidia.com/gpu.present: 'true'
    outputs:
      parameters:
      - name: result
        valueFrom:
          path: /tmp/result
    podSpecPatch: '{"terminationGracePeriodSeconds": 120}'
    retryStrategy:
      backoff:
        cap: 10m
        duration: 10s
        factor: 2
      expression: lastRetry.status == "Error" || lastRetry.exitCode not in ["1", "2"]
      limit: 20
      retryPolicy: Always
    tolerations:
    - key: nvidia.com/gpu
      operator: Exists
    volumes:
    - emptyDir: {}
      name: scratch
    - emptyDir:
        medium: Memory
        sizeLimit: 8Gi
      name: shm
  - container:
      args:
      - step
      - ensemble
      command:
      - with-kernels
      - angioflow
      - pod
      env:
      - name: ANGIOFLOW_PIPELINE
        value: '{{inputs.parameters.pipeline}}'
      - name: ANGIOFLOW_RUN
        value: '{{workflow.creationTimestamp.Y}}{{workflow.creationTimestamp.m}}{{workflow.creationTimestamp.d}}T{{workflow.creationTimestamp.H}}{{workflow.creationTimestamp.M}}{{workflow.creationTimestamp.S}}-{{workflow.uid}}'
      - name: AWS_ACCESS_KEY_ID
        valueFrom:
          secretKeyRef:
            key: AWS_ACCESS_KEY_ID
            name: angioflow
      - name: AWS_SECRET_ACCESS_KEY
        valueFrom:
          secretKeyRef:
            key: AWS_SECRET_ACCESS_KEY
            name: angioflow
      envFrom:
      - configMapRef:
          name: angioflow
      image: localhost/angioflow-trainer:0.1.0
      resources:
        limits:
          memory: 3Gi
        requests:
          cpu: '1'
          memory: 1Gi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /tmp
        name: scratch
    inputs:
      parameters:
      - name: pipeline
    metadata:
      labels:
        angioflow/image: trainer
        angioflow/scratch: cohort
    name: ensemble
    retryStrategy:
      backoff:
        cap: 10m
        duration: 10s
        factor: 2
      expression: lastRetry.status == "Error" || lastRetry.exitCode not in ["1", "2"]
      limit: 6
      retryPolicy: Always
    volumes:
    - emptyDir: {}
      name: scratch
  - container:
      args:
      - jobs
      - held_out
      - --batch={{inputs.parameters.batch}}
      - --output=/tmp/result
      command:
      - with-kernels
      - angioflow
      - pod
      env:
      - name: ANGIOFLOW_PIPELINE
        value: '{{inputs.parameters.pipeline}}'
      - name: ANGIOFLOW_RUN
        value: '{{workflow.creationTimestamp.Y}}{{workflow.creationTimestamp.m}}{{workflow.creationTimestamp.d}}T{{workflow.creationTimestamp.H}}{{workflow.creationTimestamp.M}}{{workflow.creationTimestamp.S}}-{{workflow.uid}}'
      - name: ANGIOFLOW_DEVICE
        value: cuda
      - name: AWS_ACCESS_KEY_ID
        valueFrom:
          secretKeyRef:
            key: AWS_ACCESS_KEY_ID
            name: angioflow
      - name: AWS_SECRET_ACCESS_KEY
        valueFrom:
          secretKeyRef:
            key: AWS_SECRET_ACCESS_KEY
            name: angioflow
      envFrom:
      - configMapRef:
          name: angioflow
      image: localhost/angioflow-trainer:0.1.0
      resources:
        limits:
          memory: 16Gi
          nvidia.com/gpu: '1'
        requests:
          cpu: '1'
          memory: 6Gi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /tmp
        name: scratch
      - mountPath: /dev/shm
        name: shm
    inputs:
      parameters:
      - name: pipeline
      - name: batch
    metadata:
      labels:
        angioflow/image: trainer
        angioflow/scratch: study
        angioflow/gpu: 'true'
    name: held-out
    nodeSelector:
      nvidia.com/gpu.present: 'true'
    outputs:
      parameters:
      - name: result
        valueFrom:
          path: /tmp/result
    podSpecPatch: '{"terminationGracePeriodSeconds": 120}'
    retryStrategy:
      backoff:
        cap: 10m
        duration: 10s
        factor: 2
      expression: lastRetry.status == "Error" || lastRetry.exitCode not in ["1", "2"]
      limit: 20
      retryPolicy: Always
    tolerations:
    - key: nvidia.com/gpu
      operator: Exists
    volumes:
    - emptyDir: {}
      name: scratch
    - emptyDir:
        medium: Memory
        sizeLimit: 8Gi
      name: shm
  - container:
      args:
      - jobs
      - scoring
      - --batch={{inputs.parameters.batch}}
      - --output=/tmp/result
      command:
      - with-kernels
      - angioflow
      - pod
      env:
      - name: ANGIOFLOW_PIPELINE
        value: '{{inputs.parameters.pipeline}}'
      - name: ANGIOFLOW_RUN
        value: '{{workflow.creationTimestamp.Y}}{{workflow.creationTimestamp.m}}{{workflow.creationTimestamp.d}}T{{workflow.creationTimestamp.H}}{{workflow.creationTimestamp.M}}{{workflow.creationTimestamp.S}}-{{workflow.uid}}'
      - name: AWS_ACCESS_KEY_ID
        valueFrom:
          secretKeyRef:
            key: AWS_ACCESS_KEY_ID
            name: angioflow
      - name: AWS_SECRET_ACCESS_KEY
        valueFrom:
          secretKeyRef:
            key: AWS_SECRET_ACCESS_KEY
            name: angioflow
      envFrom:
      - configMapRef:
          name: angioflow
      image: localhost/angioflow-evaluator:0.1.0
      resources:
        limits:
          memory: 6Gi
        requests:
          cpu: '1'
          memory: 1Gi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /tmp
        name: scratch
    inputs:
      parameters:
      - name: pipeline
      - name: batch
    metadata:
      labels:
        angioflow/image: evaluator
        angioflow/scratch: study
    name: scoring
    outputs:
      parameters:
      - name: result
        valueFrom:
          path: /tmp/result
    retryStrategy:
      backoff:
        cap: 10m
        duration: 10s
        factor: 2
      expression: lastRetry.status == "Error" || lastRetry.exitCode not in ["1", "2"]
      limit: 6
      retryPolicy: Always
    volumes:
    - emptyDir: {}
      name: scratch
  - container:
      args:
      - step
      - evaluator
      command:
      - with-kernels
      - angioflow
      - pod
      env:
      - name: ANGIOFLOW_PIPELINE
        value: '{{inputs.parameters.pipeline}}'
      - name: ANGIOFLOW_RUN
        value: '{{workflow.creationTimestamp.Y}}{{workflow.creationTimestamp.m}}{{workflow.creationTimestamp.d}}T{{workflow.creationTimestamp.H}}{{workflow.creationTimestamp.M}}{{workflow.creationTimestamp.S}}-{{workflow.uid}}'
      - name: AWS_ACCESS_KEY_ID
        valueFrom:
          secretKeyRef:
            key: AWS_ACCESS_KEY_ID
            name: angioflow
      - name: AWS_SECRET_ACCESS_KEY
        valueFrom:
          secretKeyRef:
            key: AWS_SECRET_ACCESS_KEY
            name: angioflow
      envFrom:
      - configMapRef:
          name: angioflow
      image: localhost/angioflow-evaluator:0.1.0
      resources:
        limits:
          memory: 6Gi
        requests:
          cpu: '1'
          memory: 1Gi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /tmp
        name: scratch
    inputs:
      parameters:
      - name: pipeline
    metadata:
      labels:
        angioflow/image: evaluator
        angioflow/scratch: cohort
    name: evaluator
    retryStrategy:
      backoff:
        cap: 10m
        duration: 10s
        factor: 2
      expression: lastRetry.status == "Error" || lastRetry.exitCode not in ["1", "2"]
      limit: 6
      retryPolicy: Always
    volumes:
    - emptyDir: {}
      name: scratch
  - container:
      args:
      - step
      - promotion
      command:
      - with-kernels
      - angioflow
      - pod
      env:
      - name: ANGIOFLOW_PIPELINE
        value: '{{inputs.parameters.pipeline}}'
      - name: ANGIOFLOW_RUN
        value: '{{workflow.creationTimestamp.Y}}{{workflow.creationTimestamp.m}}{{workflow.creationTimestamp.d}}T{{workflow.creationTimestamp.H}}{{workflow.creationTimestamp.M}}{{workflow.creationTimestamp.S}}-{{workflow.uid}}'
      - name: AWS_ACCESS_KEY_ID
        valueFrom:
          secretKeyRef:
            key: AWS_ACCESS_KEY_ID
            name: angioflow
      - name: AWS_SECRET_ACCESS_KEY
        valueFrom:
          secretKeyRef:
            key: AWS_SECRET_ACCESS_KEY
            name: angioflow
      envFrom:
      - configMapRef:
          name: angioflow
      image: localhost/angioflow-tools:0.1.0
      resources:
        limits:
          memory: 2Gi
        requests:
          cpu: 250m
          memory: 256Mi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /tmp
        name: scratch
    inputs:
      parameters:
      - name: pipeline
    metadata:
      labels:
        angioflow/image: tools
        angioflow/scratch: cohort
    name: promotion
    retryStrategy:
      backoff:
        cap: 10m
        duration: 10s
        factor: 2
      expression: lastRetry.status == "Error" || lastRetry.exitCode not in ["1", "2"]
      limit: 6
      retryPolicy: Always
    volumes:
    - emptyDir: {}
      name: scratch
  - container:
      args:
      - jobs
      - lsa_truths
      - --batch={{inputs.parameters.batch}}
      - --output=/tmp/result
      command:
      - with-kernels
      - angioflow
      - pod
      env:
      - name: ANGIOFLOW_PIPELINE
        value: '{{inputs.parameters.pipeline}}'
      - name: ANGIOFLOW_RUN
        value: '{{workflow.creationTimestamp.Y}}{{workflow.creationTimestamp.m}}{{workflow.creationTimestamp.d}}T{{workflow.creationTimestamp.H}}{{workflow.creationTimestamp.M}}{{workflow.creationTimestamp.S}}-{{workflow.uid}}'
      - name: AWS_ACCESS_KEY_ID
        valueFrom:
          secretKeyRef:
            key: AWS_ACCESS_KEY_ID
            name: angioflow
      - name: AWS_SECRET_ACCESS_KEY
        valueFrom:
          secretKeyRef:
            key: AWS_SECRET_ACCESS_KEY
            name: angioflow
      envFrom:
      - configMapRef:
          name: angioflow
      image: localhost/angioflow-black-blood:0.1.0
      resources:
        limits:
          memory: 4Gi
        requests:
          cpu: '1'
          memory: 1Gi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /tmp
        name: scratch
    inputs:
      parameters:
      - name: pipeline
      - name: batch
    metadata:
      labels:
        angioflow/image: black-blood
        angioflow/scratch: study
    name: lsa-truths
    outputs:
      parameters:
      - name: result
        valueFrom:
          path: /tmp/result
    retryStrategy:
      backoff:
        cap: 10m
        duration: 10s
        factor: 2
      expression: lastRetry.status == "Error" || lastRetry.exitCode not in ["1", "2"]
      limit: 6
      retryPolicy: Always
    volumes:
    - emptyDir: {}
      name: scratch
  - container:
      args:
      - step
      - lsa_cohort
      command:
      - with-kernels
      - angioflow
      - pod
      env:
      - name: ANGIOFLOW_PIPELINE
        value: '{{inputs.parameters.pipeline}}'
      - name: ANGIOFLOW_RUN
        value: '{{workflow.creationTimestamp.Y}}{{workflow.creationTimestamp.m}}{{workflow.creationTimestamp.d}}T{{workflow.creationTimestamp.H}}{{workflow.creationTimestamp.M}}{{workflow.creationTimestamp.S}}-{{workflow.uid}}'
      - name: AWS_ACCESS_KEY_ID
        valueFrom:
          secretKeyRef:
            key: AWS_ACCESS_KEY_ID
            name: angioflow
      - name: AWS_SECRET_ACCESS_KEY
        valueFrom:
          secretKeyRef:
            key: AWS_SECRET_ACCESS_KEY
            name: angioflow
      envFrom:
      - configMapRef:
          name: angioflow
      image: localhost/angioflow-black-blood:0.1.0
      resources:
        limits:
          memory: 6Gi
        requests:
          cpu: '1'
          memory: 1Gi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /tmp
        name: scratch
    inputs:
      parameters:
      - name: pipeline
    metadata:
      labels:
        angioflow/image: black-blood
        angioflow/scratch: cohort
    name: lsa-cohort
    retryStrategy:
      backoff:
        cap: 10m
        duration: 10s
        factor: 2
      expression: lastRetry.status == "Error" || lastRetry.exitCode not in ["1", "2"]
      limit: 6
      retryPolicy: Always
    volumes:
    - emptyDir: {}
      name: scratch
  - container:
      args:
      - jobs
      - lsa_cases
      - --batch={{inputs.parameters.batch}}
      - --output=/tmp/result
      command:
      - with-kernels
      - angioflow
      - pod
      env:
      - name: ANGIOFLOW_PIPELINE
        value: '{{inputs.parameters.pipeline}}'
      - name: ANGIOFLOW_RUN
        value: '{{workflow.creationTimestamp.Y}}{{workflow.creationTimestamp.m}}{{workflow.creationTimestamp.d}}T{{workflow.creationTimestamp.H}}{{workflow.creationTimestamp.M}}{{workflow.creationTimestamp.S}}-{{workflow.uid}}'
      - name: AWS_ACCESS_KEY_ID
        valueFrom:
          secretKeyRef:
            key: AWS_ACCESS_KEY_ID
            name: angioflow
      - name: AWS_SECRET_ACCESS_KEY
        valueFrom:
          secretKeyRef:
            key: AWS_SECRET_ACCESS_KEY
            name: angioflow
      envFrom:
      - configMapRef:
          name: angioflow
      image: localhost/angioflow-black-blood:0.1.0
      resources:
        limits:
          memory: 3Gi
        requests:
          cpu: '1'
          memory: 512Mi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /tmp
        name: scratch
    inputs:
      parameters:
      - name: pipeline
      - name: batch
    metadata:
      labels:
        angioflow/image: black-blood
        angioflow/scratch: study
    name: lsa-cases
    outputs:
      parameters:
      - name: result
        valueFrom:
          path: /tmp/result
    retryStrategy:
      backoff:
        cap: 10m
        duration: 10s
        factor: 2
      expression: lastRetry.status == "Error" || lastRetry.exitCode not in ["1", "2"]
      limit: 6
      retryPolicy: Always
    volumes:
    - emptyDir: {}
      name: scratch
  - container:
      args:
      - jobs
      - lsa_trainings
      - --batch={{inputs.parameters.batch}}
      - --output=/tmp/result
      command:
      - with-kernels
      - angioflow
      - pod
      env:
      - name: ANGIOFLOW_PIPELINE
        value: '{{inputs.parameters.pipeline}}'
      - name: ANGIOFLOW_RUN
        value: '{{workflow.creationTimestamp.Y}}{{workflow.creationTimestamp.m}}{{workflow.creationTimestamp.d}}T{{workflow.creationTimestamp.H}}{{workflow.creationTimestamp.M}}{{workflow.creationTimestamp.S}}-{{workflow.uid}}'
      - name: ANGIOFLOW_DEVICE
        value: cuda
      - name: AWS_ACCESS_KEY_ID
        valueFrom:
          secretKeyRef:
            key: AWS_ACCESS_KEY_ID
            name: angioflow
      - name: AWS_SECRET_ACCESS_KEY
        valueFrom:
          secretKeyRef:
            key: AWS_SECRET_ACCESS_KEY
            name: angioflow
      envFrom:
      - configMapRef:
          name: angioflow
      image: localhost/angioflow-trainer:0.1.0
      resources:
        limits:
          memory: 24Gi
          nvidia.com/gpu: '1'
        requests:
          cpu: '4'
          memory: 8Gi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /tmp
        name: scratch
      - mountPath: /dev/shm
        name: shm
    inputs:
      parameters:
      - name: pipeline
      - name: batch
    metadata:
      labels:
        angioflow/image: trainer
        angioflow/scratch: cohort
        angioflow/gpu: 'true'
    name: lsa-trainings
    nodeSelector:
      nvidia.com/gpu.present: 'true'
    outputs:
      parameters:
      - name: result
        valueFrom:
          path: /tmp/result
    podSpecPatch: '{"terminationGracePeriodSeconds": 120}'
    retryStrategy:
      backoff:
        cap: 10m
        duration: 10s
        factor: 2
      expression: lastRetry.status == "Error" || lastRetry.exitCode not in ["1", "2"]
      limit: 20
      retryPolicy: Always
    tolerations:
    - key: nvidia.com/gpu
      operator: Exists
    volumes:
    - emptyDir: {}
      name: scratch
    - emptyDir:
        medium: Memory
        sizeLimit: 8Gi
      name: shm
  - container:
      args:
      - jobs
      - lsa_test_channels
      - --batch={{inputs.parameters.batch}}
      - --output=/tmp/result
      command:
      - with-kernels
      - angioflow
      - pod
      env:
      - name: ANGIOFLOW_PIPELINE
        value: '{{inputs.parameters.pipeline}}'
      - name: ANGIOFLOW_RUN
        value: '{{workflow.creationTimestamp.Y}}{{workflow.creationTimestamp.m}}{{workflow.creationTimestamp.d}}T{{workflow.creationTimestamp.H}}{{workflow.creationTimestamp.M}}{{workflow.creationTimestamp.S}}-{{workflow.uid}}'
      - name: AWS_ACCESS_KEY_ID
        valueFrom:
          secretKeyRef:
            key: AWS_ACCESS_KEY_ID
            name: angioflow
      - name: AWS_SECRET_ACCESS_KEY
        valueFrom:
          secretKeyRef:
            key: AWS_SECRET_ACCESS_KEY
            name: angioflow
      envFrom:
      - configMapRef:
          name: angioflow
      image: localhost/angioflow-black-blood:0.1.0
      resources:
        limits:
          memory: 3Gi
        requests:
          cpu: '1'
          memory: 512Mi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /tmp
        name: scratch
    inputs:
      parameters:
      - name: pipeline
      - name: batch
    metadata:
      labels:
        angioflow/image: black-blood
        angioflow/scratch: study
    name: lsa-test-channels
    outputs:
      parameters:
      - name: result
        valueFrom:
          path: /tmp/result
    retryStrategy:
      backoff:
        cap: 10m
        duration: 10s
        factor: 2
      expression: lastRetry.status == "Error" || lastRetry.exitCode not in ["1", "2"]
      limit: 6
      retryPolicy: Always
    volumes:
    - emptyDir: {}
      name: scratch
  - container:
      args:
      - jobs
      - lsa_test_odds
      - --batch={{inputs.parameters.batch}}
      - --output=/tmp/result
      command:
      - with-kernels
      - angioflow
      - pod
      env:
      - name: ANGIOFLOW_PIPELINE
        value: '{{inputs.parameters.pipeline}}'
      - name: ANGIOFLOW_RUN
        value: '{{workflow.creationTimestamp.Y}}{{workflow.creationTimestamp.m}}{{workflow.creationTimestamp.d}}T{{workflow.creationTimestamp.H}}{{workflow.creationTimestamp.M}}{{workflow.creationTimestamp.S}}-{{workflow.uid}}'
      - name: AWS_ACCESS_KEY_ID
        valueFrom:
          secretKeyRef:
            key: AWS_ACCESS_KEY_ID
            name: angioflow
      - name: AWS_SECRET_ACCESS_KEY
        valueFrom:
          secretKeyRef:
            key: AWS_SECRET_ACCESS_KEY
            name: angioflow
      envFrom:
      - configMapRef:
          name: angioflow
      image: localhost/angioflow-trainer:0.1.0
      resources:
        limits:
          memory: 8Gi
        requests:
          cpu: '1'
          memory: 2Gi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /tmp
        name: scratch
    inputs:
      parameters:
      - name: pipeline
      - name: batch
    metadata:
      labels:
        angioflow/image: trainer
        angioflow/scratch: study
    name: lsa-test-odds
    outputs:
      parameters:
      - name: result
        valueFrom:
          path: /tmp/result
    retryStrategy:
      backoff:
        cap: 10m
        duration: 10s
        factor: 2
      expression: lastRetry.status == "Error" || lastRetry.exitCode not in ["1", "2"]
      limit: 6
      retryPolicy: Always
    volumes:
    - emptyDir: {}
      name: scratch
  - container:
      args:
      - jobs
      - lsa_test_results
      - --batch={{inputs.parameters.batch}}
      - --output=/tmp/result
      command:
      - with-kernels
      - angioflow
      - pod
      env:
      - name: ANGIOFLOW_PIPELINE
        value: '{{inputs.parameters.pipeline}}'
      - name: ANGIOFLOW_RUN
        value: '{{workflow.creationTimestamp.Y}}{{workflow.creationTimestamp.m}}{{workflow.creationTimestamp.d}}T{{workflow.creationTimestamp.H}}{{workflow.creationTimestamp.M}}{{workflow.creationTimestamp.S}}-{{workflow.uid}}'
      - name: AWS_ACCESS_KEY_ID
        valueFrom:
          secretKeyRef:
            key: AWS_ACCESS_KEY_ID
            name: angioflow
      - name: AWS_SECRET_ACCESS_KEY
        valueFrom:
          secretKeyRef:
            key: AWS_SECRET_ACCESS_KEY
            name: angioflow
      envFrom:
      - configMapRef:
          name: angioflow
      image: localhost/angioflow-black-blood:0.1.0
      resources:
        limits:
          memory: 4Gi
        requests:
          cpu: '1'
          memory: 1Gi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /tmp
        name: scratch
    inputs:
      parameters:
      - name: pipeline
      - name: batch
    metadata:
      labels:
        angioflow/image: black-blood
        angioflow/scratch: study
    name: lsa-test-results
    outputs:
      parameters:
      - name: result
        valueFrom:
          path: /tmp/result
    retryStrategy:
      backoff:
        cap: 10m
        duration: 10s
        factor: 2
      expression: lastRetry.status == "Error" || lastRetry.exitCode not in ["1", "2"]
      limit: 6
      retryPolicy: Always
    volumes:
    - emptyDir: {}
      name: scratch
  - container:
      args:
      - step
      - lsa_table
      command:
      - with-kernels
      - angioflow
      - pod
      env:
      - name: ANGIOFLOW_PIPELINE
        value: '{{inputs.parameters.pipeline}}'
      - name: ANGIOFLOW_RUN
        value: '{{workflow.creationTimestamp.Y}}{{workflow.creationTimestamp.m}}{{workflow.creationTimestamp.d}}T{{workflow.creationTimestamp.H}}{{workflow.creationTimestamp.M}}{{workflow.creationTimestamp.S}}-{{workflow.uid}}'
      - name: AWS_ACCESS_KEY_ID
        valueFrom:
          secretKeyRef:
            key: AWS_ACCESS_KEY_ID
            name: angioflow
      - name: AWS_SECRET_ACCESS_KEY
        valueFrom:
          secretKeyRef:
            key: AWS_SECRET_ACCESS_KEY
            name: angioflow
      envFrom:
      - configMapRef:
          name: angioflow
      image: localhost/angioflow-black-blood:0.1.0
      resources:
        limits:
          memory: 4Gi
        requests:
          cpu: 250m
          memory: 256Mi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /tmp
        name: scratch
    inputs:
      parameters:
      - name: pipeline
    metadata:
      labels:
        angioflow/image: black-blood
        angioflow/scratch: cohort
    name: lsa-table
    retryStrategy:
      backoff:
        cap: 10m
        duration: 10s
        factor: 2
      expression: lastRetry.status == "Error" || lastRetry.exitCode not in ["1", "2"]
      limit: 6
      retryPolicy: Always
    volumes:
    - emptyDir: {}
      name: scratch
  - container:
      args:
      - finish
      - --status={{inputs.parameters.status}}
      - --out-of-memory={{inputs.parameters.out-of-memory}}
      - --output=/tmp/result
      command:
      - with-kernels
      - angioflow
      - pod
      env:
      - name: ANGIOFLOW_PIPELINE
        value: '{{inputs.parameters.pipeline}}'
      - name: ANGIOFLOW_LABELS
        value: '{{inputs.parameters.labels}}'
      - name: ANGIOFLOW_RUN
        value: '{{workflow.creationTimestamp.Y}}{{workflow.creationTimestamp.m}}{{workflow.creationTimestamp.d}}T{{workflow.creationTimestamp.H}}{{workflow.creationTimestamp.M}}{{workflow.creationTimestamp.S}}-{{workflow.uid}}'
      - name: AWS_ACCESS_KEY_ID
        valueFrom:
          secretKeyRef:
            key: AWS_ACCESS_KEY_ID
            name: angioflow
      - name: AWS_SECRET_ACCESS_KEY
        valueFrom:
          secretKeyRef:
            key: AWS_SECRET_ACCESS_KEY
            name: angioflow
      envFrom:
      - configMapRef:
          name: angioflow
      image: localhost/angioflow-tools:0.1.0
      resources:
        limits:
          memory: 1Gi
        requests:
          cpu: 100m
          memory: 256Mi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /tmp
        name: scratch
    inputs:
      parameters:
      - name: pipeline
      - name: labels
      - name: status
      - name: out-of-memory
    metadata:
      labels:
        angioflow/image: tools
        angioflow/scratch: study
    name: finish
    outputs:
      parameters:
      - name: result
        valueFrom:
          path: /tmp/result
    retryStrategy:
      backoff:
        cap: 10m
        duration: 10s
        factor: 2
      expression: lastRetry.status == "Error" || lastRetry.exitCode not in ["1", "2"]
      limit: 6
      retryPolicy: Always
    volumes:
    - emptyDir: {}
      name: scratch
---
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata:
  annotations:
    workflows.argoproj.io/description: Annotate one upload.
  name: angioflow-annotate-study
spec:
  arguments:
    parameters:
    - name: settings
      value: '{}'
    - name: settle-minutes
      value: '10'
    - name: upload
      value: ''
  entrypoint: studies
  onExit: exit
  parallelism: 10
  podSpecPatch: '{"initContainers": [{"name": "init", "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "readOnlyRootFilesystem": true}, "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"memory": "256Mi"}}}], "containers": [{"name": "wait", "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "readOnlyRootFilesystem": true}, "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"memory": "256Mi"}}}]}'
  securityContext:
    fsGroup: 10001
    runAsGroup: 10001
    runAsNonRoot: true
    runAsUser: 10001
    seccompProfile:
      type: RuntimeDefault
  serviceAccountName: angioflow
  templates:
  - dag:
      tasks:
      - arguments:
          parameters:
          - name: pipeline
            value: annotate-study
          - name: settle-minutes
            value: '{{workflow.parameters.settle-minutes}}'
          - name: upload
            value: '{{workflow.parameters.upload}}'
          - name: settings
            value: '{{workflow.parameters.settings}}'
        name: plan
        templateRef:
          name: angioflow-steps
          template: plan
      - arguments:
          parameters:
          - name: batch
            value: '{{item}}'
        depends: plan
        name: batches
        template: batch
        withSequence:
          count: '{{tasks.plan.outputs.parameters.result}}'
    name: studies
  - dag:
      tasks:
      - arguments:
          parameters:
          - name: pipeline
            value: annotate-study
          - name: batch
            value: '{{inputs.parameters.batch}}'
        name: ingest
        templateRef:
          name: angioflow-steps
          template: ingest
      - arguments:
          parameters:
          - name: pipeline
            value: annotate-study
          - name: batch
            value: '{{inputs.parameters.batch}}'
        depends: ingest
        name: registration
        templateRef:
          name: angioflow-steps
          template: registration
      - arguments:
          parameters:
          - name: pipeline
            value: annotate-study
          - name: batch
            value: '{{inputs.parameters.batch}}'
        depends: registration
        name: separation
        templateRef:
          name: angioflow-steps
          template: separation
      - arguments:
          parameters:
          - name: pipeline
            value: annotate-study
          - name: batch
            value: '{{inputs.parameters.batch}}'
        depends: separation
        name: tracing
        templateRef:
          name: angioflow-steps
          template: tracing
      - arguments:
          parameters:
          - name: pipeline
            value: annotate-study
          - name: batch
            value: '{{inputs.parameters.batch}}'
        depends: tracing
        name: anatomy
        templateRef:
          name: angioflow-steps
          template: anatomy
      - arguments:
          parameters:
          - name: pipeline
            value: annotate-study
          - name: batch
            value: '{{inputs.parameters.batch}}'
        depends: anatomy
        name: quality
        templateRef:
          name: angioflow-steps
          template: quality
    inputs:
      parameters:
      - name: batch
    name: batch
  - name: exit
    steps:
    - - arguments:
          parameters:
          - name: pipeline
            value: annotate-study
          - name: status
            value: '{{workflow.status}}'
          - name: out-of-memory
            value: '{{=workflow.failures contains ''OOMKilled''}}'
          - name: labels
            value: '{{workflow.labels.json}}'
        name: finish
        templateRef:
          name: angioflow-steps
          template: finish
  ttlStrategy:
    secondsAfterCompletion: 604800
---
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata:
  annotations:
    workflows.argoproj.io/description: Annotate what is new in the inbox.
  name: angioflow-annotate
spec:
  arguments:
    parameters:
    - name: settings
      value: '{}'
    - name: settle-minutes
      value: '10'
  entrypoint: studies
  onExit: exit
  parallelism: 10
  podSpecPatch: '{"initContainers": [{"name": "init", "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "readOnlyRootFilesystem": true}, "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"memory": "256Mi"}}}], "containers": [{"name": "wait", "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "readOnlyRootFilesystem": true}, "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"memory": "256Mi"}}}]}'
  securityContext:
    fsGroup: 10001
    runAsGroup: 10001
    runAsNonRoot: true
    runAsUser: 10001
    seccompProfile:
      type: RuntimeDefault
  serviceAccountName: angioflow
  templates:
  - dag:
      tasks:
      - arguments:
          parameters:
          - name: pipeline
            value: annotate
          - name: settle-minutes
            value: '{{workflow.parameters.settle-minutes}}'
          - name: upload
            value: ''
          - name: settings
            value: '{{workflow.parameters.settings}}'
        name: plan
        templateRef:
          name: angioflow-steps
          template: plan
      - arguments:
          parameters:
          - name: batch
            value: '{{item}}'
        depends: plan
        name: batches
        template: batch
        withSequence:
          count: '{{tasks.plan.outputs.parameters.result}}'
    name: studies
    synchronization:
      mutexes:
      - name: angioflow-studies
  - dag:
      tasks:
      - arguments:
          parameters:
          - name: pipeline
            value: annotate
          - name: batch
            value: '{{inputs.parameters.batch}}'
        name: ingest
        templateRef:
          name: angioflow-steps
          template: ingest
      - arguments:
          parameters:
          - name: pipeline
            value: annotate
          - name: batch
            value: '{{inputs.parameters.batch}}'
        depends: ingest
        name: registration
        templateRef:
          name: angioflow-steps
          template: registration
      - arguments:
          parameters:
          - name: pipeline
            value: annotate
          - name: batch
            value: '{{inputs.parameters.batch}}'
        depends: registration
        name: separation
        templateRef:
          name: angioflow-steps
          template: separation
      - arguments:
          parameters:
          - name: pipeline
            value: annotate
          - name: batch
            value: '{{inputs.parameters.batch}}'
        depends: separation
        name: tracing
        templateRef:
          name: angioflow-steps
          template: tracing
      - arguments:
          parameters:
          - name: pipeline
            value: annotate
          - name: batch
            value: '{{inputs.parameters.batch}}'
        depends: tracing
        name: anatomy
        templateRef:
          name: angioflow-steps
          template: anatomy
      - arguments:
          parameters:
          - name: pipeline
            value: annotate
          - name: batch
            value: '{{inputs.parameters.batch}}'
        depends: anatomy
        name: quality
        templateRef:
          name: angioflow-steps
          template: quality
    inputs:
      parameters:
      - name: batch
    name: batch
  - name: exit
    steps:
    - - arguments:
          parameters:
          - name: pipeline
            value: annotate
          - name: status
            value: '{{workflow.status}}'
          - name: out-of-memory
            value: '{{=workflow.failures contains ''OOMKilled''}}'
          - name: labels
            value: '{{workflow.labels.json}}'
        name: finish
        templateRef:
          name: angioflow-steps
          template: finish
  ttlStrategy:
    secondsAfterCompletion: 604800
---
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata:
  annotations:
    workflows.argoproj.io/description: Train on the workspace's labels, score the model, and promote it if it is better.
  name: angioflow-train
spec:
  arguments:
    parameters:
    - name: settings
      value: '{}'
  entrypoint: main
  onExit: exit
  parallelism: 10
  podSpecPatch: '{"initContainers": [{"name": "init", "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "readOnlyRootFilesystem": true}, "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"memory": "256Mi"}}}], "containers": [{"name": "wait", "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "readOnlyRootFilesystem": true}, "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"memory": "256Mi"}}}]}'
  securityContext:
    fsGroup: 10001
    runAsGroup: 10001
    runAsNonRoot: true
    runAsUser: 10001
    seccompProfile:
      type: RuntimeDefault
  serviceAccountName: angioflow
  synchronization:
    mutexes:
    - name: angioflow-training
  templates:
  - dag:
      tasks:
      - name: studies
        template: studies
      - depends: studies
        name: cohort
        template: cohort
    name: main
  - dag:
      tasks:
      - arguments:
          parameters:
          - name: pipeline
            value: train
          - name: settle-minutes
            value: '0'
          - name: upload
            value: ''
          - name: settings
            value: '{{workflow.parameters.settings}}'
        name: plan
        templateRef:
          name: angioflow-steps
          template: plan
    name: studies
  - dag:
      tasks:
      - arguments:
          parameters:
          - name: pipeline
            value: train
        name: visits
        templateRef:
          name: angioflow-steps
          template: visits
      - arguments:
          parameters:
          - name: pipeline
            value: train
          - name: batch
            value: divide
        depends: visits
        name: naming
        templateRef:
          name: angioflow-steps
          template: naming
      - arguments:
          parameters:
          - name: pipeline
            value: train
          - name: batch
            value: '{{item}}'
        depends: naming
        name: naming-batches
        templateRef:
          name: angioflow-steps
          template: naming
        withSequence:
          count: '{{tasks.naming.outputs.parameters.result}}'
      - arguments:
          parameters:
          - name: pipeline
            value: train
          - name: batch
            value: divide
        depends: naming-batches
        name: cases
        templateRef:
          name: angioflow-steps
          template: cases
      - arguments:
          parameters:
          - name: pipeline
            value: train
          - name: batch
            value: '{{item}}'
        depends: cases
        name: cases-batches
        templateRef:
          name: angioflow-steps
          template: cases
        withSequence:
          count: '{{tasks.cases.outputs.parameters.result}}'
      - arguments:
          parameters:
          - name: pipeline
            value: train
        depends: cases-batches
        name: dataset-builder
        templateRef:
          name: angioflow-steps
          template: dataset-builder
      - arguments:
          parameters:
          - name: pipeline
            value: train
        depends: dataset-builder
        name: planning
        templateRef:
          name: angioflow-steps
          template: planning
      - arguments:
          parameters:
          - name: pipeline
            value: train
          - name: batch
            value: divide
        depends: planning
        name: preprocessing
        templateRef:
          name: angioflow-steps
          template: preprocessing
      - arguments:
          parameters:
          - name: pipeline
            value: train
          - name: batch
            value: '{{item}}'
        depends: preprocessing
        name: preprocessing-batches
        templateRef:
          name: angioflow-steps
          template: preprocessing
        withSequence:
          count: '{{tasks.preprocessing.outputs.parameters.result}}'
      - arguments:
          parameters:
          - name: pipeline
            value: train
          - name: name
            value: trainer
          - name: batch
            value: divide
        depends: preprocessing-batches
        name: trainer
        templateRef:
          name: angioflow-steps
          template: divide
      - arguments:
          parameters:
          - name: pipeline
            value: train
          - name: batch
            value: '{{item}}'
        depends: trainer
        name: trainer-batches
        templateRef:
          name: angioflow-steps
          template: trainer
        withSequence:
          count: '{{tasks.trainer.outputs.parameters.result}}'
      - arguments:
          parameters:
          - name: pipeline
            value: train
        depends: trainer-batches
        name: ensemble
        templateRef:
          name: angioflow-steps
          template: ensemble
      - arguments:
          parameters:
          - name: pipeline
            value: train
          - name: name
            value: held_out
          - name: batch
            value: divide
        depends: ensemble
        name: held-out
        templateRef:
          name: angioflow-steps
          template: divide
      - arguments:
          parameters:
          - name: pipeline
            value: train
          - name: batch
            value: '{{item}}'
        depends: held-out
        name: held-out-batches
        templateRef:
          name: angioflow-steps
          template: held-out
        withSequence:
          count: '{{tasks.held-out.outputs.parameters.result}}'
      - arguments:
          parameters:
          - name: pipeline
            value: train
          - name: batch
            value: divide
        depends: held-out-batches
        name: scoring
        templateRef:
          name: angioflow-steps
          template: scoring
      - arguments:
          parameters:
          - name: pipeline
            value: train
          - name: batch
            value: '{{item}}'
        depends: scoring
        name: scoring-batches
        templateRef:
          name: angioflow-steps
          template: scoring
        withSequence:
          count: '{{tasks.scoring.outputs.parameters.result}}'
      - arguments:
          parameters:
          - name: pipeline
            value: train
        depends: scoring-batches
        name: evaluator
        templateRef:
          name: angioflow-steps
          template: evaluator
      - arguments:
          parameters:
          - name: pipeline
            value: train
        depends: evaluator
        name: promotion
        templateRef:
          name: angioflow-steps
          template: promotion
    name: cohort
  - name: exit
    steps:
    - - arguments:
          parameters:
          - name: pipeline
            value: train
          - name: status
            value: '{{workflow.status}}'
          - name: out-of-memory
            value: '{{=workflow.failures contains ''OOMKilled''}}'
          - name: labels
            value: '{{workflow.labels.json}}'
        name: finish
        templateRef:
          name: angioflow-steps
          template: finish
  ttlStrategy:
    secondsAfterCompletion: 604800
---
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata:
  annotations:
    workflows.argoproj.io/description: Label the new scans with the promoted model.
  name: angioflow-segment
spec:
  arguments:
    parameters:
    - name: settings
      value: '{}'
    - name: settle-minutes
      value: '10'
  entrypoint: studies
  onExit: exit
  parallelism: 10
  podSpecPatch: '{"initContainers": [{"name": "init", "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "readOnlyRootFilesystem": true}, "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"memory": "256Mi"}}}], "containers": [{"name": "wait", "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "readOnlyRootFilesystem": true}, "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"memory": "256Mi"}}}]}'
  securityContext:
    fsGroup: 10001
    runAsGroup: 10001
    runAsNonRoot: true
    runAsUser: 10001
    seccompProfile:
      type: RuntimeDefault
  serviceAccountName: angioflow
  templates:
  - dag:
      tasks:
      - arguments:
          parameters:
          - name: pipeline
            value: segment
          - name: settle-minutes
            value: '{{workflow.parameters.settle-minutes}}'
          - name: upload
            value: ''
          - name: settings
            value: '{{workflow.parameters.settings}}'
        name: plan
        templateRef:
          name: angioflow-steps
          template: plan
      - arguments:
          parameters:
          - name: batch
            value: '{{item}}'
        depends: plan
        name: batches
        template: batch
        withSequence:
          count: '{{tasks.plan.outputs.parameters.result}}'
    name: studies
    synchronization:
      mutexes:
      - name: angioflow-scans
  - dag:
      tasks:
      - arguments:
          parameters:
          - name: pipeline
            value: segment
          - name: batch
            value: '{{inputs.parameters.batch}}'
        name: ingest
        templateRef:
          name: angioflow-steps
          template: ingest
      - arguments:
          parameters:
          - name: pipeline
            value: segment
          - name: batch
            value: '{{inputs.parameters.batch}}'
        depends: ingest
        name: segmenter
        templateRef:
          name: angioflow-steps
          template: segmenter
      - arguments:
          parameters:
          - name: pipeline
            value: segment
          - name: batch
            value: '{{inputs.parameters.batch}}'
        depends: segmenter
        name: anatomy
        templateRef:
          name: angioflow-steps
          template: anatomy
    inputs:
      parameters:
      - name: batch
    name: batch
  - name: exit
    steps:
    - - arguments:
          parameters:
          - name: pipeline
            value: segment
          - name: status
            value: '{{workflow.status}}'
          - name: out-of-memory
            value: '{{=workflow.failures contains ''OOMKilled''}}'
          - name: labels
            value: '{{workflow.labels.json}}'
        name: finish
        templateRef:
          name: angioflow-steps
          template: finish
  ttlStrategy:
    secondsAfterCompletion: 604800
---
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata:
  annotations:
    workflows.argoproj.io/description: Annotate what is new; if enough has changed, train, score and promote a better model.
  name: angioflow-retrain
spec:
  arguments:
    parameters:
    - name: settings
      value: '{}'
    - name: settle-minutes
      value: '10'
    - name: min-changed
      value: '5'
  entrypoint: main
  onExit: exit
  parallelism: 10
  podSpecPatch: '{"initContainers": [{"name": "init", "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "readOnlyRootFilesystem": true}, "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"memory": "256Mi"}}}], "containers": [{"name": "wait", "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "readOnlyRootFilesystem": true}, "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"memory": "256Mi"}}}]}'
  securityContext:
    fsGroup: 10001
    runAsGroup: 10001
    runAsNonRoot: true
    runAsUser: 10001
    seccompProfile:
      type: RuntimeDefault
  serviceAccountName: angioflow
  synchronization:
    mutexes:
    - name: angioflow-training
  templates:
  - dag:
      tasks:
      - name: studies
        template: studies
      - arguments:
          parameters:
          - name: pipeline
            value: retrain
          - name: min-changed
            value: '{{workflow.parameters.min-changed}}'
        depends: studies
        name: decide
        templateRef:
          name: angioflow-steps
          template: decide
      - depends: decide
        name: cohort
        template: cohort
        when: '{{tasks.decide.outputs.parameters.result}} == true'
    name: main
  - dag:
      tasks:
      - arguments:
          parameters:
          - name: pipeline
            value: retrain
          - name: settle-minutes
            value: '{{workflow.parameters.settle-minutes}}'
          - name: upload
            value: ''
          - name: settings
            value: '{{workflow.parameters.settings}}'
        name: plan
        templateRef:
          name: angioflow-steps
          template: plan
      - arguments:
          parameters:
          - name: batch
            value: '{{item}}'
        depends: plan
        name: batches
        template: batch
        withSequence:
          count: '{{tasks.plan.outputs.parameters.result}}'
    name: studies
    synchronization:
      mutexes:
      - name: angioflow-studies
  - dag:
      tasks:
      - arguments:
          parameters:
          - name: pipeline
            value: retrain
          - name: batch
            value: '{{inputs.parameters.batch}}'
        name: ingest
        templateRef:
          name: angioflow-steps
          template: ingest
      - arguments:
          parameters:
          - name: pipeline
            value: retrain
          - name: batch
            value: '{{inputs.parameters.batch}}'
        depends: ingest
        name: registration
        templateRef:
          name: angioflow-steps
          template: registration
      - arguments:
          parameters:
          - name: pipeline
            value: retrain
          - name: batch
            value: '{{inputs.parameters.batch}}'
        depends: registration
        name: separation
        templateRef:
          name: angioflow-steps
          template: separation
      - arguments:
          parameters:
          - name: pipeline
            value: retrain
          - name: batch
            value: '{{inputs.parameters.batch}}'
        depends: separation
        name: tracing
        templateRef:
          name: angioflow-steps
          template: tracing
      - arguments:
          parameters:
          - name: pipeline
            value: retrain
          - name: batch
            value: '{{inputs.parameters.batch}}'
        depends: tracing
        name: anatomy
        templateRef:
          name: angioflow-steps
          template: anatomy
      - arguments:
          parameters:
          - name: pipeline
            value: retrain
          - name: batch
            value: '{{inputs.parameters.batch}}'
        depends: anatomy
        name: quality
        templateRef:
          name: angioflow-steps
          template: quality
    inputs:
      parameters:
      - name: batch
    name: batch
  - dag:
      tasks:
      - arguments:
          parameters:
          - name: pipeline
            value: retrain
        name: visits
        templateRef:
          name: angioflow-steps
          template: visits
      - arguments:
          parameters:
          - name: pipeline
            value: retrain
          - name: batch
            value: divide
        depends: visits
        name: naming
        templateRef:
          name: angioflow-steps
          template: naming
      - arguments:
          parameters:
          - name: pipeline
            value: retrain
          - name: batch
            value: '{{item}}'
        depends: naming
        name: naming-batches
        templateRef:
          name: angioflow-steps
          template: naming
        withSequence:
          count: '{{tasks.naming.outputs.parameters.result}}'
      - arguments:
          parameters:
          - name: pipeline
            value: retrain
          - name: batch
            value: divide
        depends: naming-batches
        name: cases
        templateRef:
          name: angioflow-steps
          template: cases
      - arguments:
          parameters:
          - name: pipeline
            value: retrain
          - name: batch
            value: '{{item}}'
        depends: cases
        name: cases-batches
        templateRef:
          name: angioflow-steps
          template: cases
        withSequence:
          count: '{{tasks.cases.outputs.parameters.result}}'
      - arguments:
          parameters:
          - name: pipeline
            value: retrain
        depends: cases-batches
        name: dataset-builder
        templateRef:
          name: angioflow-steps
          template: dataset-builder
      - arguments:
          parameters:
          - name: pipeline
            value: retrain
        depends: dataset-builder
        name: planning
        templateRef:
          name: angioflow-steps
          template: planning
      - arguments:
          parameters:
          - name: pipeline
            value: retrain
          - name: batch
            value: divide
        depends: planning
        name: preprocessing
        templateRef:
          name: angioflow-steps
          template: preprocessing
      - arguments:
          parameters:
          - name: pipeline
            value: retrain
          - name: batch
            value: '{{item}}'
        depends: preprocessing
        name: preprocessing-batches
        templateRef:
          name: angioflow-steps
          template: preprocessing
        withSequence:
          count: '{{tasks.preprocessing.outputs.parameters.result}}'
      - arguments:
          parameters:
          - name: pipeline
            value: retrain
          - name: name
            value: trainer
          - name: batch
            value: divide
        depends: preprocessing-batches
        name: trainer
        templateRef:
          name: angioflow-steps
          template: divide
      - arguments:
          parameters:
          - name: pipeline
            value: retrain
          - name: batch
            value: '{{item}}'
        depends: trainer
        name: trainer-batches
        templateRef:
          name: angioflow-steps
          template: trainer
        withSequence:
          count: '{{tasks.trainer.outputs.parameters.result}}'
      - arguments:
          parameters:
          - name: pipeline
            value: retrain
        depends: trainer-batches
        name: ensemble
        templateRef:
          name: angioflow-steps
          template: ensemble
      - arguments:
          parameters:
          - name: pipeline
            value: retrain
          - name: name
            value: held_out
          - name: batch
            value: divide
        depends: ensemble
        name: held-out
        templateRef:
          name: angioflow-steps
          template: divide
      - arguments:
          parameters:
          - name: pipeline
            value: retrain
          - name: batch
            value: '{{item}}'
        depends: held-out
        name: held-out-batches
        templateRef:
          name: angioflow-steps
          template: held-out
        withSequence:
          count: '{{tasks.held-out.outputs.parameters.result}}'
      - arguments:
          parameters:
          - name: pipeline
            value: retrain
          - name: batch
            value: divide
        depends: held-out-batches
        name: scoring
        templateRef:
          name: angioflow-steps
          template: scoring
      - arguments:
          parameters:
          - name: pipeline
            value: retrain
          - name: batch
            value: '{{item}}'
        depends: scoring
        name: scoring-batches
        templateRef:
          name: angioflow-steps
          template: scoring
        withSequence:
          count: '{{tasks.scoring.outputs.parameters.result}}'
      - arguments:
          parameters:
          - name: pipeline
            value: retrain
        depends: scoring-batches
        name: evaluator
        templateRef:
          name: angioflow-steps
          template: evaluator
      - arguments:
          parameters:
          - name: pipeline
            value: retrain
        depends: evaluator
        name: promotion
        templateRef:
          name: angioflow-steps
          template: promotion
    name: cohort
  - name: exit
    steps:
    - - arguments:
          parameters:
          - name: pipeline
            value: retrain
          - name: status
            value: '{{workflow.status}}'
          - name: out-of-memory
            value: '{{=workflow.failures contains ''OOMKilled''}}'
          - name: labels
            value: '{{workflow.labels.json}}'
        name: finish
        templateRef:
          name: angioflow-steps
          template: finish
  ttlStrategy:
    secondsAfterCompletion: 604800
---
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata:
  annotations:
    workflows.argoproj.io/description: Train on the labelled black-blood scans, compare the methods, and promote a better model.
  name: angioflow-lsa-run
spec:
  arguments:
    parameters:
    - name: settings
      value: '{}'
    - name: settle-minutes
      value: '10'
  entrypoint: main
  onExit: exit
  parallelism: 10
  podSpecPatch: '{"initContainers": [{"name": "init", "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "readOnlyRootFilesystem": true}, "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"memory": "256Mi"}}}], "containers": [{"name": "wait", "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "readOnlyRootFilesystem": true}, "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"memory": "256Mi"}}}]}'
  securityContext:
    fsGroup: 10001
    runAsGroup: 10001
    runAsNonRoot: true
    runAsUser: 10001
    seccompProfile:
      type: RuntimeDefault
  serviceAccountName: angioflow
  synchronization:
    mutexes:
    - name: angioflow-training
  templates:
  - dag:
      tasks:
      - name: studies
        template: studies
      - depends: studies
        name: cohort
        template: cohort
    name: main
  - dag:
      tasks:
      - arguments:
          parameters:
          - name: pipeline
            value: lsa-run
          - name: settle-minutes
            value: '{{workflow.parameters.settle-minutes}}'
          - name: upload
            value: ''
          - name: settings
            value: '{{workflow.parameters.settings}}'
        name: plan
        templateRef:
          name: angioflow-steps
          template: plan
      - arguments:
          parameters:
          - name: batch
            value: '{{item}}'
        depends: plan
        name: batches
        template: batch
        withSequence:
          count: '{{tasks.plan.outputs.parameters.result}}'
    name: studies
    synchronization:
      mutexes:
      - name: angioflow-black-blood
  - dag:
      tasks:
      - arguments:
          parameters:
          - name: pipeline
            value: lsa-run
          - name: batch
            value: '{{inputs.parameters.batch}}'
        name: ingest
        templateRef:
          name: angioflow-steps
          template: ingest
      - arguments:
          parameters:
          - name: pipeline
            value: lsa-run
          - name: batch
            value: '{{inputs.parameters.batch}}'
        depends: ingest
        name: lsa-crop
        templateRef:
          name: angioflow-steps
          template: lsa-crop
      - arguments:
          parameters:
          - name: pipeline
            value: lsa-run
          - name: batch
            value: '{{inputs.parameters.batch}}'
        depends: lsa-crop
        name: lsa-measurement
        templateRef:
          name: angioflow-steps
          template: lsa-measurement
    inputs:
      parameters:
      - name: batch
    name: batch
  - dag:
      tasks:
      - arguments:
          parameters:
          - name: pipeline
            value: lsa-run
          - name: batch
            value: divide
        name: lsa-truths
        templateRef:
          name: angioflow-steps
          template: lsa-truths
      - arguments:
          parameters:
          - name: pipeline
            value: lsa-run
          - name: batch
            value: '{{item}}'
        depends: lsa-truths
        name: lsa-truths-batches
        templateRef:
          name: angioflow-steps
          template: lsa-truths
        withSequence:
          count: '{{tasks.lsa-truths.outputs.parameters.result}}'
      - arguments:
          parameters:
          - name: pipeline
            value: lsa-run
        depends: lsa-truths-batches
        name: lsa-cohort
        templateRef:
          name: angioflow-steps
          template: lsa-cohort
      - arguments:
          parameters:
          - name: pipeline
            value: lsa-run
          - name: batch
            value: divide
        depends: lsa-cohort
        name: lsa-cases
        templateRef:
          name: angioflow-steps
          template: lsa-cases
      - arguments:
          parameters:
          - name: pipeline
            value: lsa-run
          - name: batch
            value: '{{item}}'
        depends: lsa-cases
        name: lsa-cases-batches
        templateRef:
          name: angioflow-steps
          template: lsa-cases
        withSequence:
          count: '{{tasks.lsa-cases.outputs.parameters.result}}'
      - arguments:
          parameters:
          - name: pipeline
            value: lsa-run
        depends: lsa-cases-batches
        name: planning
        templateRef:
          name: angioflow-steps
          template: planning
      - arguments:
          parameters:
          - name: pipeline
            value: lsa-run
          - name: batch
            value: divide
        depends: planning
        name: preprocessing
        templateRef:
          name: angioflow-steps
          template: preprocessing
      - arguments:
          parameters:
          - name: pipeline
            value: lsa-run
          - name: batch
            value: '{{item}}'
        depends: preprocessing
        name: preprocessing-batches
        templateRef:
          name: angioflow-steps
          template: preprocessing
        withSequence:
          count: '{{tasks.preprocessing.outputs.parameters.result}}'
      - arguments:
          parameters:
          - name: pipeline
            value: lsa-run
          - name: name
            value: lsa_trainings
          - name: batch
            value: divide
        depends: preprocessing-batches
        name: lsa-trainings
        templateRef:
          name: angioflow-steps
          template: divide
      - arguments:
          parameters:
          - name: pipeline
            value: lsa-run
          - name: batch
            value: '{{item}}'
        depends: lsa-trainings
        name: lsa-trainings-batches
        templateRef:
          name: angioflow-steps
          template: lsa-trainings
        withSequence:
          count: '{{tasks.lsa-trainings.outputs.parameters.result}}'
      - arguments:
          parameters:
          - name: pipeline
            value: lsa-run
          - name: batch
            value: divide
        depends: lsa-trainings-batches
        name: lsa-test-channels
        templateRef:
          name: angioflow-steps
          template: lsa-test-channels
      - arguments:
          parameters:
          - name: pipeline
            value: lsa-run
          - name: batch
            value: '{{item}}'
        depends: lsa-test-channels
        name: lsa-test-channels-batches
        templateRef:
          name: angioflow-steps
          template: lsa-test-channels
        withSequence:
          count: '{{tasks.lsa-test-channels.outputs.parameters.result}}'
      - arguments:
          parameters:
          - name: pipeline
            value: lsa-run
          - name: batch
            value: divide
        depends: lsa-test-channels-batches
        name: lsa-test-odds
        templateRef:
          name: angioflow-steps
          template: lsa-test-odds
      - arguments:
          parameters:
          - name: pipeline
            value: lsa-run
          - name: batch
            value: '{{item}}'
        depends: lsa-test-odds
        name: lsa-test-odds-batches
        templateRef:
          name: angioflow-steps
          template: lsa-test-odds
        withSequence:
          count: '{{tasks.lsa-test-odds.outputs.parameters.result}}'
      - arguments:
          parameters:
          - name: pipeline
            value: lsa-run
          - name: batch
            value: divide
        depends: lsa-test-odds-batches
        name: lsa-test-results
        templateRef:
          name: angioflow-steps
          template: lsa-test-results
      - arguments:
          parameters:
          - name: pipeline
            value: lsa-run
          - name: batch
            value: '{{item}}'
        depends: lsa-test-results
        name: lsa-test-results-batches
        templateRef:
          name: angioflow-steps
          template: lsa-test-results
        withSequence:
          count: '{{tasks.lsa-test-results.outputs.parameters.result}}'
      - arguments:
          parameters:
          - name: pipeline
            value: lsa-run
        depends: lsa-test-results-batches
        name: evaluator
        templateRef:
          name: angioflow-steps
          template: evaluator
      - arguments:
          parameters:
          - name: pipeline
            value: lsa-run
        depends: evaluator
        name: promotion
        templateRef:
          name: angioflow-steps
          template: promotion
    name: cohort
  - name: exit
    steps:
    - - arguments:
          parameters:
          - name: pipeline
            value: lsa-run
          - name: status
            value: '{{workflow.status}}'
          - name: out-of-memory
            value: '{{=workflow.failures contains ''OOMKilled''}}'
          - name: labels
            value: '{{workflow.labels.json}}'
        name: finish
        templateRef:
          name: angioflow-steps
          template: finish
  ttlStrategy:
    secondsAfterCompletion: 604800
---
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata:
  annotations:
    workflows.argoproj.io/description: Label the new black-blood scans, and write one table of all.
  name: angioflow-lsa-segment
spec:
  arguments:
    parameters:
    - name: settings
      value: '{}'
    - name: settle-minutes
      value: '10'
  entrypoint: main
  onExit: exit
  parallelism: 10
  podSpecPatch: '{"initContainers": [{"name": "init", "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "readOnlyRootFilesystem": true}, "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"memory": "256Mi"}}}], "containers": [{"name": "wait", "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "readOnlyRootFilesystem": true}, "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"memory": "256Mi"}}}]}'
  securityContext:
    fsGroup: 10001
    runAsGroup: 10001
    runAsNonRoot: true
    runAsUser: 10001
    seccompProfile:
      type: RuntimeDefault
  serviceAccountName: angioflow
  synchronization:
    mutexes:
    - name: angioflow-lsa-segment
  templates:
  - dag:
      tasks:
      - name: studies
        template: studies
      - depends: studies
        name: cohort
        template: cohort
    name: main
  - dag:
      tasks:
      - arguments:
          parameters:
          - name: pipeline
            value: lsa-segment
          - name: settle-minutes
            value: '{{workflow.parameters.settle-minutes}}'
          - name: upload
            value: ''
          - name: settings
            value: '{{workflow.parameters.settings}}'
        name: plan
        templateRef:
          name: angioflow-steps
          template: plan
      - arguments:
          parameters:
          - name: batch
            value: '{{item}}'
        depends: plan
        name: batches
        template: batch
        withSequence:
          count: '{{tasks.plan.outputs.parameters.result}}'
    name: studies
    synchronization:
      mutexes:
      - name: angioflow-black-blood
  - dag:
      tasks:
      - arguments:
          parameters:
          - name: pipeline
            value: lsa-segment
          - name: batch
            value: '{{inputs.parameters.batch}}'
        name: ingest
        templateRef:
          name: angioflow-steps
          template: ingest
      - arguments:
          parameters:
          - name: pipeline
            value: lsa-segment
          - name: batch
            value: '{{inputs.parameters.batch}}'
        depends: ingest
        name: lsa-crop
        templateRef:
          name: angioflow-steps
          template: lsa-crop
      - arguments:
          parameters:
          - name: pipeline
            value: lsa-segment
          - name: batch
            value: '{{inputs.parameters.batch}}'
        depends: lsa-crop
        name: lsa-channels
        templateRef:
          name: angioflow-steps
          template: lsa-channels
      - arguments:
          parameters:
          - name: pipeline
            value: lsa-segment
          - name: batch
            value: '{{inputs.parameters.batch}}'
        depends: lsa-channels
        name: lsa-odds
        templateRef:
          name: angioflow-steps
          template: lsa-odds
      - arguments:
          parameters:
          - name: pipeline
            value: lsa-segment
          - name: batch
            value: '{{inputs.parameters.batch}}'
        depends: lsa-odds
        name: lsa-measurement
        templateRef:
          name: angioflow-steps
          template: lsa-measurement
    inputs:
      parameters:
      - name: batch
    name: batch
  - dag:
      tasks:
      - arguments:
          parameters:
          - name: pipeline
            value: lsa-segment
        name: lsa-table
        templateRef:
          name: angioflow-steps
          template: lsa-table
    name: cohort
  - name: exit
    steps:
    - - arguments:
          parameters:
          - name: pipeline
            value: lsa-segment
          - name: status
            value: '{{workflow.status}}'
          - name: out-of-memory
            value: '{{=workflow.failures contains ''OOMKilled''}}'
          - name: labels
            value: '{{workflow.labels.json}}'
        name: finish
        templateRef:
          name: angioflow-steps
          template: finish
  ttlStrategy:
    secondsAfterCompletion: 604800
---
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata:
  annotations:
    workflows.argoproj.io/description: Annotate the phantom of `helm test`.
  name: angioflow-self-test
spec:
  arguments:
    parameters:
    - name: settings
      value: '{}'
    - name: settle-minutes
      value: '10'
  entrypoint: studies
  onExit: exit
  parallelism: 10
  podSpecPatch: '{"initContainers": [{"name": "init", "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "readOnlyRootFilesystem": true}, "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"memory": "256Mi"}}}], "containers": [{"name": "wait", "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "readOnlyRootFilesystem": true}, "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"memory": "256Mi"}}}]}'
  securityContext:
    fsGroup: 10001
    runAsGroup: 10001
    runAsNonRoot: true
    runAsUser: 10001
    seccompProfile:
      type: RuntimeDefault
  serviceAccountName: angioflow
  templates:
  - dag:
      tasks:
      - arguments:
          parameters:
          - name: pipeline
            value: self-test
          - name: settle-minutes
            value: '{{workflow.parameters.settle-minutes}}'
          - name: upload
            value: ''
          - name: settings
            value: '{{workflow.parameters.settings}}'
        name: plan
        templateRef:
          name: angioflow-steps
          template: plan
      - arguments:
          parameters:
          - name: batch
            value: '{{item}}'
        depends: plan
        name: batches
        template: batch
        withSequence:
          count: '{{tasks.plan.outputs.parameters.result}}'
    name: studies
  - dag:
      tasks:
      - arguments:
          parameters:
          - name: pipeline
            value: self-test
          - name: batch
            value: '{{inputs.parameters.batch}}'
        name: ingest
        templateRef:
          name: angioflow-steps
          template: ingest
      - arguments:
          parameters:
          - name: pipeline
            value: self-test
          - name: batch
            value: '{{inputs.parameters.batch}}'
        depends: ingest
        name: registration
        templateRef:
          name: angioflow-steps
          template: registration
      - arguments:
          parameters:
          - name: pipeline
            value: self-test
          - name: batch
            value: '{{inputs.parameters.batch}}'
        depends: registration
        name: separation
        templateRef:
          name: angioflow-steps
          template: separation
      - arguments:
          parameters:
          - name: pipeline
            value: self-test
          - name: batch
            value: '{{inputs.parameters.batch}}'
        depends: separation
        name: tracing
        templateRef:
          name: angioflow-steps
          template: tracing
      - arguments:
          parameters:
          - name: pipeline
            value: self-test
          - name: batch
            value: '{{inputs.parameters.batch}}'
        depends: tracing
        name: anatomy
        templateRef:
          name: angioflow-steps
          template: anatomy
      - arguments:
          parameters:
          - name: pipeline
            value: self-test
          - name: batch
            value: '{{inputs.parameters.batch}}'
        depends: anatomy
        name: quality
        templateRef:
          name: angioflow-steps
          template: quality
    inputs:
      parameters:
      - name: batch
    name: batch
  - name: exit
    steps:
    - - arguments:
          parameters:
          - name: pipeline
            value: self-test
          - name: status
            value: '{{workflow.status}}'
          - name: out-of-memory
            value: '{{=workflow.failures contains ''OOMKilled''}}'
          - name: labels
            value: '{{workflow.labels.json}}'
        name: finish
        templateRef:
          name: angioflow-steps
          template: finish
  ttlStrategy:
    secondsAfterCompletion: 604800
---
apiVersion: argoproj.io/v1alpha1
kind: CronWorkflow
metadata:
  name: angioflow-retrain
spec:
  concurrencyPolicy: Forbid
  schedules:
  - 0 2 * * *
  startingDeadlineSeconds: 3600
  timezone: UTC
  workflowSpec:
    workflowTemplateRef:
      name: angioflow-retrain
