// y = a * x + y, with each thread striding over the grid. The scale is a buffer of rank 0.
gpu.module @blas {
  gpu.func @saxpy(%a: memref<f32>, %x: memref<?xf32>, %y: memref<?xf32>, %n: i32) kernel {
    %thread = gpu.thread_id x
    %block = gpu.block_id x
    %threads = gpu.block_dim x
    %blocks = gpu.grid_dim x
    %before = arith.muli %block, %threads : index
    %id = arith.addi %before, %thread : index
    %all = arith.muli %blocks, %threads : index
    %first = arith.index_cast %id : index to i32
    %stride = arith.index_cast %all : index to i32
    %scale = amdgpu.raw_buffer_load %a[] : memref<f32> -> f32
    scf.for %i = %first to %n step %stride : i32 {
      %left = amdgpu.raw_buffer_load %x[%i] : memref<?xf32>, i32 -> f32
      %right = amdgpu.raw_buffer_load %y[%i] : memref<?xf32>, i32 -> f32
      %product = arith.mulf %scale, %left : f32
      %sum = arith.addf %product, %right : f32
      amdgpu.raw_buffer_store %sum -> %y[%i] : f32 -> memref<?xf32>, i32
    }
    gpu.return
  }
}
