apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: tfr
spec:
  scheduler:
    spec:
      containers:
        - name: scheduler
          image: tfr-dist:local
          args: [dask, scheduler]
          envFrom:
            - secretRef: {name: tfr-s3}
          ports:
            - {name: tcp-comm, containerPort: 8786, protocol: TCP}
            - {name: http-dashboard, containerPort: 8787, protocol: TCP}
          readinessProbe:
            httpGet: {path: /health, port: http-dashboard}
          # A submitted run's driver, and so its solve, lives in this pod.
          resources:
            requests: {cpu: "4", memory: 16Gi}
            limits: {memory: 16Gi}
    service:
      # Whoever reaches the scheduler can run code on it, so it gets no outside address.
      type: ClusterIP
      selector:
        dask.org/cluster-name: tfr
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}
  worker:
    replicas: 4
    spec:
      containers:
        - name: worker
          image: tfr-dist:local
          # The operator sets DASK_WORKER_NAME and DASK_SCHEDULER_ADDRESS.
          args: [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "1", --memory-limit, 4GiB]
          envFrom:
            - secretRef: {name: tfr-s3}
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
