// Return a function that runs tasks one at a time, in call order, and returns each task's promise.
export function createQueue() {
  let lastTask = Promise.resolve();
  return (task) => {
    const result = lastTask.then(task);
    lastTask = result.catch(() => {});
    return result;
  };
}
