# Needs the image, and a key: kubectl create secret generic noskew --from-literal=api-key=...
apiVersion: apps/v1
kind: Deployment
metadata:
  name: noskew
spec:
  selector:
    matchLabels: {app: noskew}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app: noskew}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: noskew}
      containers:
        - name: noskew
          image: noskew:0.1.0  # mount your own models at /app/models
          ports:
            - {name: http, containerPort: 8000}
          env:
            - name: NOSKEW_API_KEY
              valueFrom:
                secretKeyRef: {name: noskew, key: api-key}
            - {name: NOSKEW_SHUTDOWN_DELAY, value: "5"}  # answers on until the Service has let go of the pod
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {cpu: "1", memory: 1Gi}  # one worker per CPU, and up to 1Gi per worker
          startupProbe:
            httpGet: {path: /health/live, port: http}
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /health/ready, port: http}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /health/live, port: http}
            timeoutSeconds: 3
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: noskew
spec:
  selector: {app: noskew}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: noskew
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: noskew}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 80}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: noskew
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: noskew}
